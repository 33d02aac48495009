// A thread block's queries in a step with many rows. They share a sequence and a key head, and each warp
// has 16.
#pragma once

#include "backend/cuda/kernels/attention/attention_sums.cuh"

template <int WIDTH, uint32_t COUNT>
struct QueryTile {
    const sb_cuda_attention &op;
    const sb_cuda_run run;
    const uint32_t key_head, first_query;
    const uint32_t group = op.heads / op.key_heads, last_query = run.rows * group - 1;
    const uint32_t first_position = op.positions[run.first_row],
                   last_seen = op.sees_ahead ? run.last_seen : 0;
    const uint32_t first_block = first_key_of(first_query) / SB_BLOCK_KEYS;
    const uint32_t blocks = last_key_of(first_query + COUNT - 1) / SB_BLOCK_KEYS + 1 - first_block;
    const uint32_t warp_query = first_query + warp_index() * 16;
    const uint32_t shared_first = first_key_of(warp_query + 15), shared_last = last_key_of(warp_query);

    // Queries past the last repeat it.
    SB_DEVICE uint32_t position_of(uint32_t query) const {
        return first_position + min(query, last_query) / group;
    }
    SB_DEVICE uint32_t first_key_of(uint32_t query) const {
        return sb_first_key(position_of(query), op.window);
    }
    SB_DEVICE uint32_t last_key_of(uint32_t query) const {
        return op.bidirectional ? sb_farthest_key(position_of(query), op.window, run.last_position)
                                : sb_last_causal_key(position_of(query), last_seen);
    }
    SB_DEVICE uint32_t query_of(int side) const {
        return warp_query + side * 8 + lane_index() / 4;
    }
    SB_DEVICE uint32_t row_of(int side) const {
        return run.first_row + min(query_of(side), last_query) / group;
    }
    SB_DEVICE uint32_t own_head(int side) const {
        return key_head * group + min(query_of(side), last_query) % group;
    }

    // Blocks count from the first that a query sees.
    SB_DEVICE const uint8_t *locate(uint32_t block) const {
        return cache_block<WIDTH>(op, run.first_row, first_block + min(block, blocks - 1), key_head);
    }

    SB_DEVICE void start(Queries<WIDTH> &queries, Accumulator<WIDTH> &accumulator) const {
        size_t indices[2];
        SB_EACH (side, 2) {
            indices[side] = size_t(row_of(side)) * op.heads + own_head(side);
            queries.scales[side] = op.query_scales[indices[side]];
            accumulator.folds[side] = start_fold(op, own_head(side));
        }
        queries.load(op.query_codes + indices[0] * WIDTH, op.query_codes + indices[1] * WIDTH);
    }

    SB_DEVICE void weigh(uint32_t block, const uint8_t *keys, const float (&products)[8][4],
                         const Queries<WIDTH> &queries, Accumulator<WIDTH> &accumulator,
                         uint32_t (&weights)[2][8], sb_fold_factors (&factors)[2]) const {
        const auto visible_to = [&](int side) {
            return Visible(first_block + block, first_key_of(query_of(side)), last_key_of(query_of(side)));
        };
        if (Visible(first_block + block, shared_first, shared_last).count < SB_BLOCK_KEYS)
            accumulator.template weigh_scaled<true>(products, queries.scales, keys,
                                                    {visible_to(0), visible_to(1)}, weights, factors);
        else
            accumulator.template weigh_scaled<false>(products, queries.scales, keys, {{0, 0, 0}, {0, 0, 0}},
                                                     weights, factors);
    }

    SB_DEVICE void store(const Accumulator<WIDTH> &accumulator) const {
        SB_EACH (side, 2)
            if (query_of(side) <= last_query)
                accumulator.store(side, head_of(op, op.output, row_of(side), own_head(side)), op.head_width);
    }
};
