/* What every shader starts with. Nothing is `precise`, since spirv.c marks all float arithmetic so. */
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types_int32 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#ifdef DOT
#extension GL_EXT_spirv_intrinsics : require
#endif
#ifdef MATRICES
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#endif

/* The lane vocabulary of num/lane.h, and then what cmake/glsl_from_c.cmake takes from the C headers. */
#define SB_INLINE
#define FLOAT float
#define WORD uint
#define FN(name) sb_##name

float sb_splat(float value) { return value; }
uint sb_bits(float value) { return floatBitsToUint(value); }
float sb_from_bits(uint bits) { return uintBitsToFloat(bits); }
float sb_from_integer(uint word) { return float(int(word)); }
float sb_abs(float value) { return abs(value); }
float sb_fma(float a, float b, float c) { return fma(a, b, c); }
float sb_if_less(float a, float b, float then, float otherwise) { return a < b ? then : otherwise; }

#include "from_c.glsl"

#include "../layout.h"

#define ARGUMENTS(type)                                                                                      \
    layout(push_constant) uniform Arguments {                                                                \
        type args;                                                                                           \
    }
#define UNROLLED [[unroll]]
#define ROLLED [[dont_unroll]]
#define THREAD gl_LocalInvocationIndex

/* Memory is reached by address, so no tensor is subject to the limit on a binding's size. */
layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
layout(buffer_reference, buffer_reference_align = 16) buffer FloatQuads { vec4 at[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };
layout(buffer_reference, buffer_reference_align = 8) buffer WordPairs { uvec2 at[]; };
layout(buffer_reference, buffer_reference_align = 16) buffer Pieces { uvec4 at[]; };
layout(buffer_reference, buffer_reference_align = 16) readonly buffer Step { sb_vk_entry at[]; };

/* One axis of a grid may have only 65,535 workgroups, so rows take two. The last may be past the end. */
uint grid_row() {
    return gl_WorkGroupID.z * gl_NumWorkGroups.y + gl_WorkGroupID.y;
}

uint divide_up(uint value, uint unit) {
    return (value + unit - 1) / unit;
}

bool given(sb_vk_rows rows) {
    return rows.stride != 0;
}

uint64_t row_address(sb_vk_rows rows, uint row) {
    return packUint2x32(uvec2(rows.low, rows.high)) + uint64_t(row) * (4 * rows.stride);
}

#define ROW(rows, row) Floats(row_address(rows, row)).at
#define POSITION(step, row) Step(step).at[row].indices[SB_BY_POSITION]

float element_or_zero(uint64_t vector, uint index) {
    return vector != 0 ? Floats(vector).at[index] : 0.0;
}

float add_residual(float value, sb_vk_rows residual, uint row, uint column) {
    return given(residual) ? sb_flush(value + ROW(residual, row)[column]) : value;
}

float activate(uint activation, float value) {
    uint number = 0;
#define TRY_ACTIVATION(name, function)                                                                       \
    if (activation == ++number)                                                                              \
        value = sb_flush(sb_##function(value));
    SB_ACTIVATIONS(TRY_ACTIVATION)
    return value;
}

uvec2 pack_halves(vec4 codes) {
    return uvec2(packHalf2x16(codes.xy), packHalf2x16(codes.zw));
}

vec4 unpack_halves(uvec2 words) {
    return vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y));
}

uint pack_bytes(ivec4 values) {
    const uvec4 bytes = (uvec4(values) & 255u) << uvec4(0, 8, 16, 24);
    return bytes.x | bytes.y | bytes.z | bytes.w;
}

ivec4 unpack_bytes(uint word) {
    return ivec4(uvec4(word) << uvec4(24, 16, 8, 0)) >> 24;
}

/* Orders finite floats as integers, which tell subnormals apart on any device. Both zeros are equal. */
uint rank_of(float value) {
    return int(sb_bits(value)) < 0 ? 0x80000000u - sb_magnitude(value) : 0x80000000u + sb_magnitude(value);
}
