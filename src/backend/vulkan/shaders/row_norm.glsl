/* The norm of one row, by a workgroup. */
#include "reduce.glsl"

/* Columns past the width become zero. */
vec4 within(vec4 values, uint column, uint width) {
    return mix(vec4(0), values, lessThan(column + uvec4(0, 1, 2, 3), uvec4(width)));
}

vec4 load_quad(uint64_t row, uint column, uint width) {
    return column < width ? within(FloatQuads(row).at[column / 4], column, width) : vec4(0);
}

struct row_moments {
    float mean;
    float factor;
};

vec4 centre(vec4 values, sb_vk_norm norm, float mean) {
    const vec4 differences = values - mean;
    return norm.kind == SB_NORM_LAYER ? EACH(sb_flush, differences) : values;
}

/* The first pass finds a layer norm's mean, and the second the squares. */
row_moments measure_row(uint64_t row, uint width, sb_vk_norm norm) {
    row_moments moments = row_moments(0, 0);
    ROLLED for (uint pass = norm.kind == SB_NORM_LAYER ? 0 : 1; pass < 2; pass++) {
        vec4 lanes[LANE_QUADS] = {vec4(0), vec4(0), vec4(0), vec4(0)};
        for (uint first = 0; first < width; first += SB_NORM_LANES) {
            UNROLLED for (uint i = 0; i < LANE_QUADS; i++) {
                const uint column = first + i * PASS_COLUMNS + 4 * THREAD;
                const vec4 values = load_quad(row, column, width);
                const vec4 centred = within(centre(values, norm, moments.mean), column, width);
                lanes[i] = pass == 0 ? lanes[i] + values : fma(centred, centred, lanes[i]);
            }
        }
        const float total = tree_sum(lanes);
        if (pass == 0)
            moments.mean = sb_mean(total, width);
        else
            moments.factor = sb_norm_factor(total, width, norm.epsilon);
    }
    return moments;
}

vec4 normalize_quad(vec4 values, uint column, uint width, sb_vk_norm norm, row_moments moments) {
    const vec4 weights = load_quad(norm.weight, column, width);
    const vec4 biases = norm.bias != 0 ? load_quad(norm.bias, column, width) : vec4(0);
    values = centre(values, norm, moments.mean);
    UNROLLED for (uint i = 0; i < 4; i++)
        values[i] = sb_normalize(values[i], moments.factor, weights[i], biases[i]);
    return within(values, column, width);
}
