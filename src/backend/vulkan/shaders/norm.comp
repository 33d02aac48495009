#version 460
/* The workgroups of a row each measure all of it, and share out the writing. */
#include "common.glsl"
ARGUMENTS(sb_vk_rowwise);
#include "row_norm.glsl"

void main() {
    const uint row = grid_row();
    if (row >= args.rows)
        return;
    const uint64_t source = row_address(args.source, row);
    const row_moments moments = measure_row(source, args.width, args.norm);
    for (uint column = 4 * gl_GlobalInvocationID.x; column < args.width;
         column += gl_NumWorkGroups.x * PASS_COLUMNS) {
        vec4 values = load_quad(source, column, args.width);
        if (args.norm.kind != SB_NORM_NONE)
            values = normalize_quad(values, column, args.width, args.norm, moments);
        UNROLLED for (uint i = 0; i < 4; i++)
            if (column + i < args.width)
                ROW(args.result, row)[column + i] = add_residual(values[i], args.residual, row, column + i);
    }
}
