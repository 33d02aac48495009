#version 460
/* A workgroup takes some queries of one run that share a key head, and walks their blocks, or takes one block
 * and leaves partials. Each query has 16 threads, with four of a block's keys and a share of the head each.
 */
#include "common.glsl"
ARGUMENTS(sb_vk_attend);
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint PADDED = 64;
layout(constant_id = 2) const uint QUERIES = 4;
#include "attention.glsl"

const uint LANES = 16, OWN_QUADS = PADDED / (4 * LANES);

#define QUERY (THREAD / LANES)
#define LANE (THREAD % LANES)

shared float dots[QUERIES * SB_BLOCK_KEYS];
shared float lane_values[3][QUERIES * LANES]; /* largest products, probabilities, masses */

#ifdef MATRICES
#include "attend_matrices.glsl"
#else
#include "attend_lanes.glsl"
#endif

/* The last steps of a block's maximum and of its trees, which each of a query's threads takes for itself. */
float largest_of_lanes() {
    float largest = -SB_INFINITY;
    UNROLLED for (uint i = 0; i < LANES; i++)
        largest = sb_at_least(lane_values[0][QUERY * LANES + i], largest);
    return largest;
}

float tree_of_lanes(uint which) {
    vec4 quads[4];
    UNROLLED for (uint i = 0; i < LANES; i++)
        quads[i / 4][i % 4] = lane_values[which][QUERY * LANES + i];
    const vec4 last = (quads[0] + quads[2]) + (quads[1] + quads[3]);
    return (last.x + last.z) + (last.y + last.w);
}

uint row, head;
uvec2 keys;
float query_scale;

/* Turns the dots into weights, and returns the block's level, total probability and scale. */
vec3 weigh_block(uint64_t cached, uint block) {
    Floats scales = Floats(cached + SB_VK_KEY_SCALES_AT(PADDED));
    vec4 products, probabilities, masses;
    bvec4 seen;
    float largest = -SB_INFINITY;
    UNROLLED for (uint i = 0; i < 4; i++) {
        const uint slot = i * LANES + LANE, key = block * SB_BLOCK_KEYS + slot;
        seen[i] = key >= keys.x && key <= keys.y;
        products[i] = dots[QUERY * SB_BLOCK_KEYS + slot] * scales.at[slot];
        masses[i] = scales.at[SB_BLOCK_KEYS + slot];
        if (given(args.scores) && seen[i])
            products[i] =
                sb_shifted_score(products[i], query_scale,
                                 ROW(args.scores, row)[head * args.score_keys + key], args.score_scale);
        largest = seen[i] ? sb_at_least(products[i], largest) : largest;
    }
    lane_values[0][THREAD] = largest;
    barrier();
    const float scale = given(args.scores) ? 1.0 : query_scale,
                level = sb_block_level(largest_of_lanes() * scale);
    UNROLLED for (uint i = 0; i < 4; i++)
        probabilities[i] = sb_probability(products[i], scale, level);
    probabilities = mix(vec4(0), probabilities, seen);
    masses = mix(vec4(0), probabilities * masses, seen);
    lane_values[1][THREAD] = (probabilities.x + probabilities.z) + (probabilities.y + probabilities.w);
    lane_values[2][THREAD] = (masses.x + masses.z) + (masses.y + masses.w);
    barrier();
    const sb_group_scale weighting = sb_weight_scale(tree_of_lanes(2));
    UNROLLED for (uint i = 0; i < 4; i++)
        store_weight(i * LANES + LANE,
                     weighting.inverse != 0 ? sb_round_wide(masses[i] * weighting.inverse) : 0.0);
    return vec3(level, tree_of_lanes(1), weighting.scale);
}

void main() {
    const uint run = grid_row() / args.blocks, key_head = gl_WorkGroupID.x % args.key_heads;
    if (run >= args.runs)
        return;
    const uint group = args.heads / args.key_heads, first_row = Step(args.step).at[run].run_start;
    const uint first = gl_WorkGroupID.x / args.key_heads * QUERIES;
    const uint end = min(first + QUERIES, Step(args.step).at[run].run_rows * group);
    if (first >= end)
        return;
    const uvec2 all_keys =
        uvec2(keys_seen(first_row + first / group).x, keys_seen(first_row + (end - 1) / group).y);
    uvec2 blocks = all_keys / SB_BLOCK_KEYS;
    if (args.partials != 0)
        blocks = uvec2(max(blocks.x, grid_row() % args.blocks), min(blocks.y, grid_row() % args.blocks));
    if (blocks.x > blocks.y)
        return;

    const bool live = first + QUERY < end; /* the others repeat the last query, and store nothing */
    const uint query = min(first + QUERY, end - 1);
    row = first_row + query / group;
    head = key_head * group + query % group;
    keys = keys_seen(row);
    const uint64_t encoded = args.queries + uint64_t(row * args.heads + head) * SB_VK_QUERY_BYTES(PADDED);
    query_scale = Floats(encoded).at[PADDED / 2];
    vec4 sums[OWN_QUADS];
    UNROLLED for (uint i = 0; i < OWN_QUADS; i++) {
        store_query(i * LANES + LANE, WordPairs(encoded).at[i * LANES + LANE]);
        sums[i] = vec4(0);
    }
    barrier();

    const uint page_start = args.sight == SB_VK_CROSS ? Step(args.step).at[first_row].cross_page_start
                                                      : Step(args.step).at[first_row].page_start;
    sb_fold fold = sb_fold_start();
    ROLLED for (uint block = blocks.x; block <= blocks.y; block++) {
        const uint page = Words(args.pages).at[page_start + block];
        const uint64_t cached =
            args.cache + uint64_t(page * args.key_heads + key_head) * SB_VK_BLOCK_BYTES(PADDED);
        const uint filled = min(all_keys.y + 1 - block * SB_BLOCK_KEYS, SB_BLOCK_KEYS);
        multiply_keys(cached, filled);
        barrier();
        const vec3 summary = weigh_block(cached, block);
        barrier();
        const bool counts = live && block >= keys.x / SB_BLOCK_KEYS && block <= keys.y / SB_BLOCK_KEYS;
        vec4 block_sums[OWN_QUADS];
        multiply_values(cached + SB_VK_VALUES_AT(PADDED), counts ? filled : 0, block_sums);
        if (counts && args.partials != 0) {
            FloatQuads partial = find_partial(PADDED, row, head, block);
            UNROLLED for (uint i = 0; i < OWN_QUADS; i++)
                partial.at[i * LANES + LANE] = block_sums[i];
            if (LANE == 0)
                partial.at[PADDED / 4] = vec4(summary, 0);
        } else if (counts) {
            const sb_fold_factors factors = sb_fold_block(fold, summary.x, summary.y, summary.z);
            UNROLLED for (uint i = 0; i < OWN_QUADS; i++)
                sums[i] = fold_sums(sums[i], block_sums[i], factors);
        }
    }
    if (live && args.partials == 0) {
        UNROLLED for (uint i = 0; i < OWN_QUADS; i++)
            store_results(row, head, 4 * (i * LANES + LANE), sums[i], fold);
    }
}
