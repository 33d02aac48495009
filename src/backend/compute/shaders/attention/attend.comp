#version 460
/* Attention without matrix units. In the two products, a group of 64 threads takes four queries. If there are
 * fewer queries, the groups divide their sums instead. Between and after the products, a query has 16
 * threads. */
#include "common.glsl"
ARGUMENTS(sb_cs_attend);
#include "dot.glsl"
#include "queries.glsl"

layout(constant_id = 3) const uint PARTS = 1;

const uint LANES = 16, OWN_QUADS = PADDED / (4 * LANES);
const uint PART_PIECES = PADDED / 8 / PARTS, PART_KEYS = SB_BLOCK_KEYS / PARTS;
const uint OWN_PAIRS = (PADDED / 2 + SB_BLOCK_KEYS - 1) / SB_BLOCK_KEYS;
const uint KEYS_AT_ONCE = 16; /* whose values are in flight together */

#define QUERY (THREAD / LANES % QUERIES)
#define LANE (THREAD % LANES)
#define MEMBER (THREAD % SB_BLOCK_KEYS)
#define FOUR_QUERIES (THREAD / SB_BLOCK_KEYS % (QUERIES / 4))
#define PART (THREAD / (LANES * QUERIES))
#define EACH_OF_FOUR UNROLLED for (uint i = 0; i < 4; i++)

shared vec4 query_codes[QUERIES][PADDED / 4];
shared float part_sums[PARTS][QUERIES][PADDED]; /* for each key, and later for each column */
shared float weights[SB_BLOCK_KEYS][QUERIES];
shared float lane_values[3][QUERIES * LANES]; /* largest products, probabilities, masses */

uint values[KEYS_AT_ONCE][OWN_PAIRS];

/* Latents are read from where they lie as keys. */
void fetch_values(uint64_t cached, uint first_key) {
    if (NARROW != 0) {
        Words quads = Words(cached + VALUES_AT + PADDED * first_key + MEMBER / 2 * 4);
        UNROLLED for (uint key = 0; key < KEYS_AT_ONCE; key++) {
            UNROLLED for (uint pair = 0; pair < OWN_PAIRS; pair++)
                values[key][pair] = quads.at[key * (PADDED / 4) + pair * (SB_BLOCK_KEYS / 2)];
        }
        return;
    }
    const uint key_words = LATENT ? 4 : PADDED / 2, pair_words = SB_BLOCK_KEYS * (LATENT ? SB_BLOCK_KEYS : 1);
    const uint own = LATENT ? MEMBER / 4 * 16 * SB_BLOCK_KEYS + MEMBER % 4 * 4 : SB_CS_VALUES_AT(PADDED) + 4 * MEMBER;
    Words codes = Words(cached + own + 4 * key_words * first_key);
    UNROLLED for (uint key = 0; key < KEYS_AT_ONCE; key++) {
        UNROLLED for (uint pair = 0; pair < OWN_PAIRS; pair++)
            values[key][pair] = codes.at[key * key_words + pair * pair_words];
    }
}

/* Two threads fetch each word of bytes. */
vec2 pair_of_values(uint word) {
    if (NARROW != 0)
        return vec2(unpack_bytes(word >> MEMBER % 2 * 16).xy);
    return unpackHalf2x16(word);
}

void multiply_keys(uint64_t cached) {
    const uint at_once = PART_PIECES % 8 == 0 ? 8 : 8 / PARTS;
    vec4 sums = vec4(0);
    ROLLED for (uint done = 0; done < PART_PIECES; done += at_once) {
        const uint first = PART * PART_PIECES + done;
        const uint64_t keys = cached + CODES_AT(16 * (first * SB_BLOCK_KEYS + MEMBER));
        UNROLLED for (uint piece = 0; piece < at_once; piece++) {
            const uvec4 codes = fetch_piece(keys, piece * SB_BLOCK_KEYS);
            const vec4 low = quad_of_piece(codes, 0), high = quad_of_piece(codes, 1);
            EACH_OF_FOUR {
                const uint own = 4 * FOUR_QUERIES + i, quad = 2 * (first + piece);
                sums[i] = add_dot(sums[i], low, query_codes[own][quad]);
                sums[i] = add_dot(sums[i], high, query_codes[own][quad + 1]);
            }
        }
    }
    EACH_OF_FOUR part_sums[PART][4 * FOUR_QUERIES + i][MEMBER] = sums[i];
}

/* The caller has fetched the first values. A masked value has a weight of zero, and no code is a NaN. */
void multiply_values(uint64_t cached) {
    vec4 sums[OWN_PAIRS][2];
    UNROLLED for (uint pair = 0; pair < OWN_PAIRS; pair++)
        sums[pair][0] = sums[pair][1] = vec4(0);
    ROLLED for (uint done = 0; done < PART_KEYS; done += KEYS_AT_ONCE) {
        if (done > 0)
            fetch_values(cached, PART * PART_KEYS + done);
        UNROLLED for (uint key = 0; key < KEYS_AT_ONCE; key++) {
            vec4 four;
            EACH_OF_FOUR four[i] = weights[PART * PART_KEYS + done + key][4 * FOUR_QUERIES + i];
            UNROLLED for (uint pair = 0; pair < OWN_PAIRS; pair++) {
                const vec2 codes = pair_of_values(values[key][pair]);
                sums[pair][0] = exact_fma(four, codes.xxxx, sums[pair][0]);
                sums[pair][1] = exact_fma(four, codes.yyyy, sums[pair][1]);
            }
        }
    }
    UNROLLED for (uint pair = 0; pair < OWN_PAIRS; pair++) {
        const uint column = 2 * (pair * SB_BLOCK_KEYS + MEMBER);
        EACH_OF_FOUR if (column < PADDED) {
            part_sums[PART][4 * FOUR_QUERIES + i][column] = sums[pair][0][i];
            part_sums[PART][4 * FOUR_QUERIES + i][column + 1] = sums[pair][1][i];
        }
    }
}

vec4 add_parts(uvec4 places) {
    vec4 sums = vec4(0);
    UNROLLED for (uint part = 0; part < PARTS; part++) {
        EACH_OF_FOUR sums[i] += part_sums[part][QUERY][places[i]];
    }
    return sums;
}

vec4 lane_quad(uint which, uint quad) {
    vec4 values;
    EACH_OF_FOUR values[i] = lane_values[which][QUERY * LANES + 4 * quad + i];
    return values;
}

float tree_of_lanes(uint which) {
    return tree_of_quad((lane_quad(which, 0) + lane_quad(which, 2)) +
                        (lane_quad(which, 1) + lane_quad(which, 3)));
}

/* Turns the products into weights, and returns the block's level, total probability and scale. */
vec3 weigh_block(uint block, uint64_t cached, vec4 key_scales, vec4 value_scales) {
    const uvec4 slots = LANE + LANES * uvec4(0, 1, 2, 3), keys = block * SB_BLOCK_KEYS + slots;
    const vec4 products = shift_scores(add_parts(slots) * key_scales, cached, keys);
    if (PART == 0)
        lane_values[0][THREAD] = largest_of(mix(vec4(-SB_INFINITY), products, sees(keys)), -SB_INFINITY);
    barrier();
    float largest = -SB_INFINITY;
    EACH_OF_FOUR largest = largest_of(lane_quad(0, i), largest);
    const float level = sb_block_level(largest * product_scale());
    const vec4 probabilities = mix(vec4(0), probabilities_of(products, level), sees(keys));
    const vec4 masses = mix(vec4(0), probabilities * value_scales, sees(keys));
    if (PART == 0) {
        lane_values[1][THREAD] = tree_of_quad(probabilities);
        lane_values[2][THREAD] = tree_of_quad(masses);
    }
    barrier();
    const sb_group_scale weighting = sb_weight_scale(tree_of_lanes(2));
    const vec4 own_weights = encode(masses, weighting);
    EACH_OF_FOUR if (PART == 0) weights[slots[i]][QUERY] = own_weights[i];
    return vec3(level, tree_of_lanes(1), weighting.scale);
}

void main() {
    if (!find_queries(gl_WorkGroupID.x, QUERY))
        return;
    uint64_t cached = find_block(blocks.x);
    const bool stores = query.live && PART == 0;
    vec4 sums[OWN_QUADS];
    UNROLLED for (uint i = 0; i < OWN_QUADS; i++) {
        if (PART == 0)
            query_codes[QUERY][i * LANES + LANE] =
                unpack_halves(WordPairs(query.encoded).at[i * LANES + LANE]);
        sums[i] = vec4(0);
    }
    sb_fold fold = start_fold(query.head);
    ROLLED for (uint block = blocks.x; block <= blocks.y; block++) {
        const uint64_t next = find_block(min(block + 1, blocks.y));
        Floats scales = Floats(cached + SCALES_AT + 4 * LANE);
        vec4 key_scales, value_scales;
        EACH_OF_FOUR {
            key_scales[i] = scales.at[i * LANES];
            value_scales[i] = scales.at[SB_BLOCK_KEYS + i * LANES];
        }
        barrier();
        fetch_values(cached, PART * PART_KEYS);
        multiply_keys(cached);
        barrier();
        const vec3 summary = weigh_block(block, cached, key_scales, value_scales);
        barrier();
        multiply_values(cached);
        barrier();
        cached = next;
        /* After a `continue`, threads need not come together again for the barriers. */
        if (stores && sees_block(block)) {
            const sb_fold_factors factors = sb_fold_block(fold, summary.x, summary.y, summary.z);
            FloatQuads partial = find_partial(PADDED, query.row, query.head, block);
            UNROLLED for (uint i = 0; i < OWN_QUADS; i++) {
                const vec4 block_sums = add_parts(4 * (i * LANES + LANE) + uvec4(0, 1, 2, 3));
                if (args.partials != 0)
                    partial.at[i * LANES + LANE] = block_sums;
                else
                    sums[i] = fold_sums(sums[i], block_sums, factors);
            }
            if (args.partials != 0 && LANE == 0)
                partial.at[PADDED / 4] = vec4(summary, 0);
        }
    }
    if (stores && args.partials == 0) {
        UNROLLED for (uint i = 0; i < OWN_QUADS; i++)
            store_results(query.row, query.head, 4 * (i * LANES + LANE), sums[i], fold);
    }
}
