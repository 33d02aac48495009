#version 460
/* Folds the partials that attend.comp left for one query, in order. */
#include "common.glsl"
ARGUMENTS(sb_cs_attend);
layout(local_size_x = SB_CS_ROW_THREADS) in;
#include "attention.glsl"

const uint AT_ONCE = 8; /* blocks whose loads are in flight together */

void main() {
    const uint row = grid_row(), head = gl_WorkGroupID.x;
    if (row >= args.rows)
        return;
    const uint padded = divide_up(args.width, SB_CS_HEAD_UNIT) * SB_CS_HEAD_UNIT;
    const uvec2 blocks =
        keys_seen(POSITION(args.step, row), Step(args.step).at[row].last_position,
                  Step(args.step).at[row].last_seen) / SB_BLOCK_KEYS;
    for (uint quad = THREAD; 4 * quad < args.width; quad += SB_CS_ROW_THREADS) {
        sb_fold fold = start_fold(head);
        vec4 sums = vec4(0);
        for (uint first = blocks.x; first <= blocks.y; first += AT_ONCE) {
            vec4 block_sums[AT_ONCE], summaries[AT_ONCE];
            UNROLLED for (uint i = 0; i < AT_ONCE; i++) {
                FloatQuads partial = find_partial(padded, row, head, min(first + i, blocks.y));
                block_sums[i] = partial.at[quad];
                summaries[i] = partial.at[padded / 4];
            }
            UNROLLED for (uint i = 0; i < AT_ONCE; i++)
                if (first + i <= blocks.y)
                    sums = fold_sums(sums, block_sums[i],
                                     sb_fold_block(fold, summaries[i].x, summaries[i].y, summaries[i].z));
        }
        store_results(row, head, 4 * quad, sums, fold);
    }
}
