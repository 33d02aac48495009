#version 460
/* Undoes the Hadamard transforms of a narrow cache's values in attention's result. `mode` is their length. */
#include "common.glsl"
ARGUMENTS(sb_cs_rowwise);
layout(local_size_x = SB_CS_ROW_THREADS) in;

shared float columns[SB_CS_ROW_THREADS];

void main() {
    const uint row = grid_row(), column = gl_GlobalInvocationID.x;
    if (row >= args.rows)
        return;
    float own = ROW(args.result, row)[min(column, args.width - 1)];
    ROLLED for (uint distance = 1; distance < args.mode; distance *= 2) {
        columns[THREAD] = own;
        barrier();
        const float partner = columns[THREAD ^ distance];
        own = (THREAD & distance) != 0 ? partner - own : own + partner;
        barrier();
    }
    if (column < args.width)
        ROW(args.result, row)[column] = sb_flush(own * sb_hadamard_scale(args.mode));
}
