#version 460
/* A workgroup normalises, rotates and encodes one query head, or one key head and its value. */
#include "common.glsl"
ARGUMENTS(sb_vk_heads);
#include "reduce.glsl"

layout(buffer_reference, buffer_reference_align = 8) readonly buffer Frequencies { uint64_t at[]; };

const uint PASSES = SB_MAX_PLAIN_HEAD_WIDTH / PASS_COLUMNS;

#define PADDED (divide_up(args.width, SB_VK_HEAD_UNIT) * SB_VK_HEAD_UNIT)

shared float head[SB_MAX_PLAIN_HEAD_WIDTH];

void load_head(sb_vk_rows source, uint row) {
    barrier();
    for (uint i = THREAD; i < PADDED; i += SB_VK_ROW_THREADS)
        head[i] = i < args.width ? ROW(source, row)[gl_WorkGroupID.x * args.width + i] : 0.0;
    barrier();
}

vec4 quad_at(uint i) {
    return i < PADDED ? vec4(head[i], head[i + 1], head[i + 2], head[i + 3]) : vec4(0);
}

/* A head with a norm fills at most 256 of the lanes. */
void normalize_head() {
    const vec4 values = quad_at(4 * THREAD);
    const float factor = sb_norm_factor(tree_sum(values * values), args.width, args.norm.epsilon);
    for (uint i = THREAD; i < args.width; i += SB_VK_ROW_THREADS)
        head[i] = sb_normalize(head[i], factor, Floats(args.norm.weight).at[i], 0.0);
    barrier();
}

void rotate_head(uint row) {
    for (uint pair = THREAD; pair < args.pairs; pair += SB_VK_ROW_THREADS) {
        const uint axis = sb_rope_axis(args.axis_pairs[0], args.axis_pairs[1], pair);
        const uint place =
            args.axis_pairs[0] != 0 ? Step(args.step).at[row].coordinates[axis] : POSITION(args.step, row);
        const uint phase = sb_rope_phase(Frequencies(args.frequencies).at[pair], place);
        const float cosine = sb_cosine(phase) * args.amplitude, sine = sb_sine(phase) * args.amplitude;
        const uint first = args.partner == 1 ? 2 * pair : pair, second = first + args.partner;
        const float x = head[first], y = head[second];
        head[first] = sb_rotate(x, y, cosine, -sine);
        head[second] = sb_rotate(y, x, cosine, sine);
    }
    barrier();
}

/* Stores each run of 16 codes `pitch` bytes after the one before, and returns their scale. */
float encode_head(bool wide, uint64_t target, uint pitch) {
    vec4 values[PASSES];
    uint largest = 0, squares = 0;
    UNROLLED for (uint i = 0; i < PASSES; i++) {
        values[i] = quad_at(i * PASS_COLUMNS + 4 * THREAD);
        largest = max(largest, largest_magnitude(values[i]));
    }
    largest = combine(largest, SB_VK_ROW_THREADS, true);
    sb_group_scale group = sb_peak_scale(largest, SB_VALUE_TOP);
    if (wide) {
        UNROLLED for (uint i = 0; i < PASSES; i++)
            squares += wide_squares(values[i], sb_wide_prescale(largest, args.width));
        group = sb_wide_scale(largest, combine(squares, SB_VK_ROW_THREADS, false), args.width);
    }
    UNROLLED for (uint i = 0; i < PASSES; i++) {
        const uint column = i * PASS_COLUMNS + 4 * THREAD;
        if (column < PADDED)
            WordPairs(target + column / 16 * pitch).at[column % 16 / 4] =
                pack_halves(encode(values[i], group));
    }
    return group.scale;
}

void main() {
    const uint row = grid_row(), heads = gl_NumWorkGroups.x;
    if (row >= args.rows)
        return;
    load_head(args.source, row);
    if (args.norm.kind != SB_NORM_NONE)
        normalize_head();
    rotate_head(row);

    const bool stores = given(args.values);
    const uint position = POSITION(args.step, row), key = stores ? position % SB_BLOCK_KEYS : 0;
    const uint owner =
        stores ? Words(args.pages).at[Step(args.step).at[row].page_start + position / SB_BLOCK_KEYS] : row;
    const uint64_t target =
        args.target + uint64_t(owner * heads + gl_WorkGroupID.x) *
                          (stores ? SB_VK_BLOCK_BYTES(PADDED) : SB_VK_QUERY_BYTES(PADDED));
    const float scale = encode_head(true, target + 32 * key, stores ? 32 * SB_BLOCK_KEYS : 32);
    if (!stores) {
        if (THREAD == 0)
            Floats(target).at[PADDED / 2] = scale * args.score_scale;
        return;
    }
    load_head(args.values, row);
    const float value_scale = encode_head(false, target + SB_VK_VALUES_AT(PADDED) + 2 * PADDED * key, 32);
    if (THREAD == 0) {
        Floats scales = Floats(target + SB_VK_KEY_SCALES_AT(PADDED));
        scales.at[key] = scale;
        scales.at[SB_BLOCK_KEYS + key] = sb_stored_value_scale(scale, value_scale);
    }
}
