#version 460
/* Copies memory for a timing. A driver's own command may use an engine that is several times slower. */
#include "common.glsl"
ARGUMENTS(sb_cs_probe_copy);
layout(local_size_x = SB_CS_MATMUL_THREADS) in;

void main() {
    const uint LOADS = SB_CS_COPY_UNIT / (16 * SB_CS_MATMUL_THREADS);
    const uint first = gl_WorkGroupID.x * LOADS * SB_CS_MATMUL_THREADS + THREAD;
    uvec4 pieces[LOADS];
    UNROLLED for (uint i = 0; i < LOADS; i++)
        pieces[i] = Pieces(args.source).at[first + i * SB_CS_MATMUL_THREADS];
    UNROLLED for (uint i = 0; i < LOADS; i++)
        Pieces(args.target).at[first + i * SB_CS_MATMUL_THREADS] = pieces[i];
}
