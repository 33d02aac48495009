#version 460
/* Folds the partials that attend.comp left for one query, in order. */
#include "common.glsl"
ARGUMENTS(sb_vk_attend);
layout(local_size_x = SB_VK_ROW_THREADS) in;
#include "attention.glsl"

void main() {
    const uint row = grid_row(), head = gl_WorkGroupID.x;
    if (row >= args.rows)
        return;
    const uint padded = divide_up(args.width, SB_VK_HEAD_UNIT) * SB_VK_HEAD_UNIT;
    const uvec2 blocks = keys_seen(row) / SB_BLOCK_KEYS;
    for (uint quad = THREAD; 4 * quad < args.width; quad += SB_VK_ROW_THREADS) {
        sb_fold fold = sb_fold_start();
        vec4 sums = vec4(0);
        for (uint block = blocks.x; block <= blocks.y; block++) {
            FloatQuads partial = find_partial(padded, row, head, block);
            const vec4 summary = partial.at[padded / 4];
            sums = fold_sums(sums, partial.at[quad], sb_fold_block(fold, summary.x, summary.y, summary.z));
        }
        store_results(row, head, 4 * quad, sums, fold);
    }
}
