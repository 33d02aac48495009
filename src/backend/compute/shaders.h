/* The shaders that cmake/shaders.cmake compiles. Each back end embeds them in its own language. */
#ifndef SB_BACKEND_COMPUTE_SHADERS_H
#define SB_BACKEND_COMPUTE_SHADERS_H

/* clang-format off */
#define SB_CS_SHADERS(X) \
    X(activate) X(argmax) X(attend) X(attend_halves) X(delta) X(delta_heads) X(depthwise) X(few_rows) \
    X(few_rows_dot) X(fold) X(gather) X(group_norm) X(heads) X(mix) X(norm) X(order) X(pick) X(pool) \
    X(probe) X(probe_bytes) X(probe_dot) X(probe_few_bytes) X(probe_halves) X(quantize) X(relative) \
    X(route) X(tiles) X(tiles_bytes) X(tiles_dot) X(tiles_few_bytes) X(tiles_floats) X(tiles_halves) \
    X(attend_sparse) X(causal_conv) X(choose) X(group_heads) X(probe_copy) X(restore) X(streams)
/* clang-format on */

#define SB_CS_NUMBER_SHADER(name) sb_cs_shader_##name,
typedef enum sb_cs_shader { SB_CS_SHADERS(SB_CS_NUMBER_SHADER) SB_CS_SHADER_COUNT } sb_cs_shader;
#undef SB_CS_NUMBER_SHADER

const char *sb_cs_shader_name(sb_cs_shader shader);

#endif
