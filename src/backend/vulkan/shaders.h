/* The SPIR-V modules that cmake/vulkan.cmake compiles and embeds. */
#ifndef SB_BACKEND_VULKAN_SHADERS_H
#define SB_BACKEND_VULKAN_SHADERS_H

#include <stddef.h>
#include <stdint.h>

typedef struct sb_vk_shader {
    const uint32_t *words;
    size_t count;
} sb_vk_shader;

extern const sb_vk_shader sb_vk_shader_activate, sb_vk_shader_argmax, sb_vk_shader_attend,
    sb_vk_shader_attend_halves, sb_vk_shader_depthwise, sb_vk_shader_few_rows, sb_vk_shader_few_rows_dot,
    sb_vk_shader_fold, sb_vk_shader_gather, sb_vk_shader_group_norm, sb_vk_shader_heads, sb_vk_shader_mix,
    sb_vk_shader_norm, sb_vk_shader_order, sb_vk_shader_pick, sb_vk_shader_pool, sb_vk_shader_probe,
    sb_vk_shader_probe_bytes, sb_vk_shader_probe_dot, sb_vk_shader_probe_halves, sb_vk_shader_quantize,
    sb_vk_shader_relative, sb_vk_shader_route, sb_vk_shader_tiles, sb_vk_shader_tiles_bytes,
    sb_vk_shader_tiles_dot, sb_vk_shader_tiles_halves;

#endif
