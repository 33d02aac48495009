#version 460
/* A team of threads normalises, rotates and encodes one query head, or one key head and its value. */
#include "common.glsl"
ARGUMENTS(sb_cs_heads);
#include "reduce.glsl"

layout(constant_id = 0) const uint PADDED = 64;
layout(constant_id = 1) const uint LATENT = 0; /* the key is a part of latent attention's */
#include "cache.glsl"

layout(buffer_reference, buffer_reference_align = 8) readonly buffer Frequencies { uint64_t at[]; };

const uint TEAM = SB_CS_HEAD_TEAM(PADDED), TEAMS = SB_CS_ROW_THREADS / TEAM;
const uint QUADS = (PADDED + 4 * TEAM - 1) / (4 * TEAM); /* of a thread */
const uint OWN_PAIRS = 2 * QUADS;

#define MEMBER (THREAD % TEAM)
#define COLUMN(quad) (4 * ((quad)*TEAM + MEMBER))
#define EACH_QUAD UNROLLED for (uint quad = 0; quad < QUADS; quad++)

shared float rotated[TEAMS][4 * TEAM * QUADS];

uint row, head, phases[OWN_PAIRS];
vec4 source[QUADS];

/* A head need not start at a multiple of four. Columns past its width become zero. */
vec4 load_quad(uint64_t first, uint column) {
    vec4 values;
    UNROLLED for (uint i = 0; i < 4; i++)
        values[i] = mix(0.0, Floats(first).at[min(column + i, args.width - 1)], column + i < args.width);
    return values;
}

vec4 load_head(sb_cs_rows source, uint quad) {
    return load_quad(row_address(source, row) + 4 * head * args.width, COLUMN(quad));
}

/* An indexer's key turns by the first position of its group. */
#ifdef GROUP_KEYS
#define ROTATED_POSITION (POSITION(args.step, row) / SB_GROUP_KEYS * SB_GROUP_KEYS)
#define COORDINATES group_coordinates
#else
#define ROTATED_POSITION POSITION(args.step, row)
#define COORDINATES coordinates
#endif

uint find_phase(uint pair) {
    const uint axis = sb_rope_axis(args.axis_pairs[0], args.axis_pairs[1], args.pairs, args.interleaved != 0, pair);
    const uint place =
        args.axis_pairs[0] != 0 ? Step(args.step).at[row].COORDINATES[axis] : ROTATED_POSITION;
    return sb_rope_phase(Frequencies(args.frequencies).at[min(pair, SB_MAX_PLAIN_HEAD_WIDTH / 2 - 1)], place);
}

/* A thread has at most two quads, whose sum is the first step of the tree. */
void normalize_head() {
    vec4 weights[QUADS], squares = vec4(0);
    EACH_QUAD {
        weights[quad] = load_quad(args.norm.weight, COLUMN(quad));
        squares += source[quad] * source[quad];
    }
    const float factor = sb_norm_factor(tree_sum(squares, TEAM), args.width, args.norm.epsilon);
    EACH_QUAD {
        UNROLLED for (uint i = 0; i < 4; i++)
            if (COLUMN(quad) + i < args.width)
                source[quad][i] = sb_normalize(source[quad][i], factor, weights[quad][i], 0.0);
    }
}

void rotate_head() {
#define ROTATED(column) rotated[THREAD / TEAM][column]
    EACH_QUAD {
        UNROLLED for (uint i = 0; i < 4; i++)
            ROTATED(COLUMN(quad) + i) = source[quad][i];
    }
    barrier();
    UNROLLED for (uint i = 0, pair = MEMBER; i < OWN_PAIRS; i++, pair += TEAM) {
        const float cosine = sb_cosine(phases[i]) * args.amplitude;
        const float sine = sb_sine(phases[i]) * args.amplitude;
        const uint first = args.partner == 1 ? 2 * pair : pair, second = first + args.partner;
        if (pair < args.pairs) {
            const float x = ROTATED(first), y = ROTATED(second);
            ROTATED(first) = sb_rotate(x, y, cosine, -sine);
            ROTATED(second) = sb_rotate(y, x, cosine, sine);
        }
    }
    barrier();
    EACH_QUAD {
        UNROLLED for (uint i = 0; i < 4; i++)
            source[quad][i] = ROTATED(COLUMN(quad) + i);
    }
}

/* It starts with no barrier, since a thread has last read only its own columns. */
void hadamard(inout vec4 values[QUADS], uint run) {
    ROLLED for (uint distance = 1; distance < run; distance *= 2) {
        EACH_QUAD {
            UNROLLED for (uint i = 0; i < 4; i++)
                ROTATED(COLUMN(quad) + i) = values[quad][i];
        }
        barrier();
        EACH_QUAD {
            UNROLLED for (uint i = 0; i < 4; i++) {
                const uint column = COLUMN(quad) + i;
                const float own = values[quad][i], partner = ROTATED(column ^ distance);
                values[quad][i] = (column & distance) != 0 ? partner - own : own + partner;
            }
        }
        barrier();
    }
}

sb_group_scale fit_scale(vec4 values[QUADS], sb_group_scale group) {
    float misses = 0, squares = 0;
    EACH_QUAD {
        const vec4 codes = encode(values[quad], group);
        UNROLLED for (uint i = 0; i < 4; i++) {
            misses += group.inverse == 0 ? 0.0 : sb_fit_miss(values[quad][i] * group.inverse, codes[i]);
            squares += codes[i] * codes[i];
        }
    }
    misses = sb_from_integer(combine(uint(int(misses)), TEAM, false));
    squares = sb_from_integer(combine(uint(int(squares)), TEAM, false));
    return sb_group_scale(sb_fitted_scale(group.scale, misses, squares), group.inverse);
}

sb_group_scale scale_head(vec4 values[QUADS], bool wide) {
    uint largest = 0, squares = 0;
    EACH_QUAD largest = max(largest, largest_magnitude(values[quad]));
    largest = combine(largest, TEAM, true);
    if (!wide && NARROW != 0)
        return fit_scale(values, sb_peak_scale(largest, SB_NARROW_TOP));
    if (!wide)
        return sb_peak_scale(largest, SB_VALUE_TOP);
    EACH_QUAD squares += wide_squares(values[quad], sb_wide_prescale(largest, args.width));
    const sb_group_scale group = sb_wide_scale(largest, combine(squares, TEAM, false), args.width);
    if (LATENT != 0 && PADDED == SB_LATENT_WIDTH)
        return sb_latent_scale(group, sb_peak_scale(largest, SB_VALUE_TOP));
    return group;
}

/* Stores each piece of 8 codes `pitch` bytes after the one before. */
void store_codes(vec4 values[QUADS], sb_group_scale group, uint64_t target, uint pitch) {
    EACH_QUAD if (COLUMN(quad) < PADDED)
        WordPairs(target + COLUMN(quad) / 8 * pitch).at[MEMBER % 2] =
            pack_halves(encode(values[quad], group));
}

void store_in_cache(vec4 values[QUADS], sb_group_scale group, uint64_t block, uint offset, uint pitch) {
    if (NARROW == 0) {
        store_codes(values, group, block + offset, pitch);
        return;
    }
    EACH_QUAD if (COLUMN(quad) < PADDED)
        Words(block + CODES_AT(offset + COLUMN(quad) / 8 * pitch)).at[MEMBER % 2] =
            pack_bytes(ivec4(encode(values[quad], group)));
}

void main() {
    row = grid_row();
    if (row >= args.rows)
        return;
    const uint own_head = gl_WorkGroupID.x * TEAMS + THREAD / TEAM;
    const bool caches = given(args.values) && LATENT == 0;
    head = min(own_head, args.heads - 1);

    /* All loads come first, so that they wait side by side. */
    vec4 values[QUADS];
    EACH_QUAD {
        source[quad] = load_head(args.source, quad);
        values[quad] = caches ? load_head(args.values, quad) : vec4(0);
    }
    const uint key = POSITION(args.step, row) % SB_BLOCK_KEYS, page = Step(args.step).at[row].page;
    UNROLLED for (uint i = 0; i < OWN_PAIRS; i++)
        phases[i] = find_phase(MEMBER + i * TEAM);

    if (args.norm.kind != SB_NORM_NONE)
        normalize_head();
    if (args.pairs != 0)
        rotate_head();
    if (NARROW != 0) {
        hadamard(source, sb_hadamard_length(args.width));
        hadamard(values, caches ? sb_value_hadamard_length(args.width) : 1);
    }
    const sb_group_scale group = scale_head(source, NARROW == 0 || !caches);
    const sb_group_scale value_group = caches ? scale_head(values, false) : group;
    if (own_head != head)
        return;
#ifdef GROUP_KEYS
    if ((key + 1) % SB_GROUP_KEYS == 0) {
        const uint64_t stored = args.target + uint64_t(page) * SB_CS_INDEX_PAGE_BYTES(args.width);
        if (COLUMN(0) < args.width)
            store_codes(source, group, stored + SB_CS_INDEX_CODES_AT(key / SB_GROUP_KEYS), 16 * SB_BLOCK_GROUPS);
        if (MEMBER == 0)
            Floats(stored).at[key / SB_GROUP_KEYS] = group.scale;
    }
    return;
#endif
    if (LATENT != 0) {
        const uint64_t part = args.target + uint64_t(page) * SB_LATENT_PAGE_BYTES;
        store_codes(source, group, part + 16 * key, 16 * SB_BLOCK_KEYS);
        if (MEMBER < 2)
            Floats(part + SB_CS_VALUES_AT(PADDED)).at[MEMBER * SB_BLOCK_KEYS + key] = group.scale;
        return;
    }
    if (!caches) {
        const uint64_t query = args.target + uint64_t(row * args.heads + head) * SB_CS_QUERY_BYTES(PADDED);
        store_codes(source, group, query, 16);
        if (MEMBER == 0)
            Floats(query).at[PADDED / 2] = group.scale * args.score_scale;
        return;
    }
    const uint64_t block = args.target + uint64_t(page * args.heads + head) * BLOCK_BYTES;
    store_in_cache(source, group, block, 16 * key, 16 * SB_BLOCK_KEYS);
    store_in_cache(values, value_group, block, SB_CS_VALUES_AT(PADDED) + 2 * PADDED * key, 16);
    if (MEMBER == 0) {
        Floats scales = Floats(block + KEY_SCALES_AT);
        scales.at[key] = group.scale;
        scales.at[SB_BLOCK_KEYS + key] = sb_stored_value_scale(group.scale, value_group.scale);
    }
}
