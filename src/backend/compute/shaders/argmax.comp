#version 460
#include "common.glsl"
ARGUMENTS(sb_cs_rowwise);
layout(local_size_x = SB_CS_MATMUL_THREADS) in;

const uint NOT_FINITE = 0xffffffffu, LOADS = 8;

shared uint top_rank, first_index;

void main() {
    const uint row = grid_row();
    if (row >= args.rows)
        return;
    if (THREAD == 0) {
        top_rank = 0;
        first_index = 0xffffffffu;
    }
    barrier();
    FloatQuads source = FloatQuads(row_address(args.source, row));
    uint best = 0, index = 0;
    for (uint first = THREAD; 4 * first < args.width; first += LOADS * SB_CS_MATMUL_THREADS) {
        UNROLLED for (uint load = 0; load < LOADS; load++) {
            const uint quad = first + load * SB_CS_MATMUL_THREADS;
            const vec4 values = source.at[min(quad, (args.width - 1) / 4)];
            UNROLLED for (uint i = 0; i < 4; i++) {
                const uint rank = sb_is_finite(values[i]) ? rank_of(values[i]) : NOT_FINITE;
                if (4 * quad + i < args.width && rank > best) {
                    best = rank;
                    index = 4 * quad + i;
                }
            }
        }
    }
    atomicMax(top_rank, best);
    barrier();
    if (best == top_rank)
        atomicMin(first_index, index);
    barrier();
    if (THREAD == 0)
        Words(row_address(args.result, row)).at[0] = top_rank == NOT_FINITE ? NOT_FINITE : first_index;
}
