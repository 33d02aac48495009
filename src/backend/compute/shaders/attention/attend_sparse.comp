#version 460
/* A workgroup takes one query through its chosen keys. A thread has one key of a block, and then four columns. */
#include "common.glsl"
#include "sparse.glsl"

shared float lanes[3][SB_BLOCK_KEYS]; /* products, probabilities, masses */
shared float weights[SB_BLOCK_KEYS];
shared uvec2 values[SB_BLOCK_KEYS]; /* their addresses */

float tree_of_keys(uint which) {
    float sums[SB_BLOCK_KEYS / 2];
    UNROLLED for (uint i = 0; i < SB_BLOCK_KEYS / 2; i++)
        sums[i] = lanes[which][i] + lanes[which][i + SB_BLOCK_KEYS / 2];
    UNROLLED for (uint count = SB_BLOCK_KEYS / 4; count != 0; count /= 2) {
        UNROLLED for (uint i = 0; i < count; i++)
            sums[i] += sums[i + count];
    }
    return sums[0];
}

/* Gives the position of the key with this number among those that the row sees. */
uint find_key(uint number) {
    const uint index = number / SB_GROUP_KEYS;
    const uint group = index < args.groups ? uint(ROW(args.chosen, row)[index]) : position / SB_GROUP_KEYS;
    return group * SB_GROUP_KEYS + number % SB_GROUP_KEYS;
}

void main() {
    if (!find_row())
        return;
    const uint head = gl_WorkGroupID.x, key_head = head / (args.heads / args.key_heads);
    const uint count = sb_chosen_keys(position, args.groups);
    const uint64_t query = query_of(head);
    const float scale = scale_of(query);
    sb_fold fold = sb_fold_start();
    vec4 totals = vec4(0);
    ROLLED for (uint first = 0; first < count; first += SB_BLOCK_KEYS) {
        const bool seen = first + THREAD < count;
        const uint key = find_key(min(first + THREAD, count - 1)), slot = key % SB_BLOCK_KEYS;
        const uint64_t cached =
            args.cache + uint64_t(page_of(key) * args.key_heads + key_head) * BLOCK_BYTES;
        Floats scales = Floats(cached + KEY_SCALES_AT);
        const float product = multiply_heads(query, cached + CODES_AT(16 * slot), SB_BLOCK_KEYS) * scales.at[slot];
        barrier();
        lanes[0][THREAD] = seen ? product : -SB_INFINITY;
        values[THREAD] = unpackUint2x32(cached + VALUES_AT + CODES_AT(2 * PADDED * slot));
        barrier();
        float largest = -SB_INFINITY;
        UNROLLED for (uint i = 0; i < SB_BLOCK_KEYS; i++)
            largest = sb_at_least(lanes[0][i], largest);
        const float level = sb_block_level(largest * scale);
        const float probability = seen ? sb_probability(product, scale, level) : 0.0;
        const float mass = seen ? probability * scales.at[SB_BLOCK_KEYS + slot] : 0.0;
        lanes[1][THREAD] = probability;
        lanes[2][THREAD] = mass;
        barrier();
        const sb_group_scale weighting = sb_weight_scale(tree_of_keys(2));
        const sb_fold_factors factors = sb_fold_block(fold, level, tree_of_keys(1), weighting.scale);
        weights[THREAD] = encode(vec4(mass), weighting).x;
        barrier();
        vec4 sums = vec4(0);
        ROLLED for (uint i = 0; i < SB_BLOCK_KEYS; i++) {
            const uint64_t value = packUint2x32(values[i]);
            const uint quad = min(THREAD, PADDED / 4 - 1);
            if (NARROW != 0)
                sums = fma(vec4(weights[i]), vec4(unpack_bytes(Words(value).at[quad])), sums);
            else
                sums = fma(vec4(weights[i]), unpack_halves(WordPairs(value).at[quad]), sums);
        }
        UNROLLED for (uint i = 0; i < 4; i++)
            totals[i] = fma(sums[i], factors.add, sb_fold_rescale(totals[i], factors.keep));
    }
    store_quad(row_address(args.result, row) + 4 * head * args.width, 4 * THREAD, args.width,
               flush_quad(totals * sb_reciprocal(fold.denominator)));
}
