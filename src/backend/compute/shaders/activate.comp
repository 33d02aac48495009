#version 460
#include "common.glsl"
ARGUMENTS(sb_cs_rowwise);
layout(local_size_x = SB_CS_ROW_THREADS) in;

void main() {
    const uint row = grid_row(), column = gl_GlobalInvocationID.x;
    if (row >= args.rows || column >= args.width)
        return;
    const float clamped = sb_clamp(sb_flush(ROW(args.source, row)[column]), args.lowest, args.highest);
    const float value = activate(args.mode, clamped);
    ROW(args.result, row)[column] = add_residual(value, args.residual, row, column);
}
