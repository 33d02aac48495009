// A thread block takes up to eight queries of one row through blocks of keys in shared memory.
#pragma once

#include "backend/cuda/kernels/attention/heads.cuh"

namespace {

constexpr uint32_t QUERIES = 8, THREADS = QUERIES * 32; // an mma's columns, and a warp for each

// Two of the widest blocks do not fit every GPU.
template <int WIDTH, bool NARROW>
constexpr int STAGES = (WIDTH > 128 ? 1 : 2) * (NARROW ? 2 : 1);

// Rows are padded to spread over the banks.
template <int WIDTH>
struct Workspace {
    uint8_t stages[STAGES<WIDTH, true> * BlockLayout<WIDTH, true>::bytes]; // the wide ones take no more
    uint16_t query_codes[QUERIES][WIDTH + 8];
    float query_scales[QUERIES];
    float dots[QUERIES][SB_BLOCK_KEYS + 4];
    __half weights[QUERIES][SB_BLOCK_KEYS + 8];
    sb_fold_factors factors[QUERIES]; // at the end, each `add` is the inverse of the denominator
};

// Each aligned group of LANES lanes weighs the keys for one query. The arrays, and `product_at`, go by slot.
template <int LANES, class ProductAt>
SB_DEVICE BlockSummary weigh_products(ProductAt product_at, float query_scale, const float *value_scales,
                                      Visible visible, __half *weights) {
    constexpr int EACH = SB_BLOCK_KEYS / LANES;
    const uint32_t first = lane_index() % LANES;
    // The lane's part of a slot and the turn's have no bit in common.
    const auto slot = [&](int i) { return sb_key_slot(first) + sb_key_slot(LANES * i); };
    const auto is_seen = [&](int i) { return first + LANES * i - visible.start < visible.count; };
    float products[EACH], probabilities[EACH], masses[EACH], highest = -SB_INFINITY;
    SB_EACH (i, EACH) {
        const float product = product_at(slot(i));
        products[i] = is_seen(i) ? product : -SB_INFINITY;
        highest = i ? fmaxf(highest, products[i]) : products[i];
    }
    if constexpr (LANES == 32)
        highest = warp_maximum(highest);
    else
        for (int distance = LANES / 2; distance; distance /= 2)
            highest = larger_or_nan(highest, __shfl_xor_sync(ALL_LANES, highest, distance));
    const float level = sb_block_level(highest * query_scale);
    SB_EACH (i, EACH) {
        const float probability = sb_probability(products[i], query_scale, level),
                    scale = value_scales[slot(i)];
        probabilities[i] = is_seen(i) ? probability : 0.0f;
        masses[i] = is_seen(i) ? probability * scale : 0.0f;
    }
    const float probability_sum = group_sum<LANES>(tree_sum(probabilities));
    const sb_group_scale weighting = sb_weight_scale(group_sum<LANES>(tree_sum(masses)));
    SB_EACH (i, EACH)
        weights[slot(i)] = __float2half_rn(sb_round_wide(masses[i] * weighting.inverse));
    return {level, probability_sum, weighting.scale};
}

// The queries' sums, as they take in one block after another. With `splits`, each block's results go to the
// partials instead. `share` counts the thread blocks of a row.
template <int WIDTH, bool NARROW>
struct RowSums {
    using Layout = BlockLayout<WIDTH, NARROW>;
    static constexpr int TILES_EACH = SB_DIVIDE_UP(WIDTH / 16, QUERIES);
    const sb_cuda_attention &op;
    Workspace<WIDTH> &space;
    const bool splits;
    const uint32_t row, key_head, first_query, first_head, count, warp = warp_index(), lane = lane_index();
    sb_fold fold = start_fold(op, first_head + min(warp, count - 1));
    float totals[TILES_EACH][4] = {};

    SB_DEVICE RowSums(const sb_cuda_attention &op, Workspace<WIDTH> &space, bool splits, uint32_t row,
                      uint32_t share)
        : op(op), space(space), splits(splits), row(row), key_head(share % op.key_heads),
          first_query(share / op.key_heads * QUERIES),
          first_head(key_head * (op.heads / op.key_heads) + first_query),
          count(min(QUERIES, op.heads / op.key_heads - first_query)) {}

    SB_DEVICE uint32_t query_of(int result) const {
        return lane % 4 * 2 + result % 2;
    }

    // Transposing takes bytes in pairs, which gives a lane adjacent dimensions.
    SB_DEVICE uint32_t dimension_of(int tile, int result) const {
        return (tile * QUERIES + warp) * 16 +
               (NARROW ? lane / 4 * 2 + result / 2 : result / 2 * 8 + lane / 4);
    }

    // A warp scores 16 keys. A lane gets four adjacent bytes of a key, and takes the same dimensions of a
    // query.
    SB_DEVICE void score_keys(const uint8_t *block) const {
        const uint8_t *keys =
            block + (2 * warp + lane / 8 % 2) * Layout::tile_bytes + lane / 16 * 128 + lane % 8 * 16;
        const uint16_t *query = space.query_codes[lane / 4] + lane % 4 * (NARROW ? 4 : 2);
        float dots[2][4] = {};
        SB_EACH (step, int(Layout::tile_bytes / 256)) {
            const uint4 a = load_matrices(keys + step * 256);
            if constexpr (NARROW) {
                SB_EACH (half, 2) {
                    const uint4 wide = half ? widen_words(a.z, a.w) : widen_words(a.x, a.y);
                    const uint2 b = load_as<uint2>(query + step * 32 + half * 16);
                    mma_16_halves(dots[half], make_uint4(wide.x, wide.z, wide.y, wide.w), b.x, b.y);
                }
            } else {
                mma_16_halves(dots[step % 2], a, load_as<uint32_t>(query + step * 16),
                              load_as<uint32_t>(query + step * 16 + 8));
            }
        }
        SB_EACH (i, 4)
            space.dots[query_of(i)][warp * 16 + i / 2 * 8 + lane / 4] = dots[0][i] + dots[1][i];
    }

    // A warp sums one tile of 16 dimensions.
    SB_DEVICE void sum_values(const uint8_t *block, uint32_t tile, float (&sums)[4]) const {
        const uint8_t *values = block + Layout::values + lane % 8 * 16;
        const __half *weights = space.weights[lane / 4] + lane % 4 * 2;
        float halves[2][4] = {};
        uint4 bytes = {};
        SB_EACH (step, SB_BLOCK_KEYS / 16) {
            uint4 a;
            if constexpr (NARROW) {
                if (step % 2 == 0)
                    bytes = load_matrices_transposed(values + (2 * step + lane / 8) * Layout::tile_bytes +
                                                     tile * 128);
                const uint32_t near = step % 2 ? bytes.z : bytes.x, far = step % 2 ? bytes.w : bytes.y;
                a = make_uint4(widen_bytes<0, 2>(near), widen_bytes<1, 3>(near), widen_bytes<0, 2>(far),
                               widen_bytes<1, 3>(far));
            } else {
                a = load_matrices_transposed(values + (2 * step + lane / 16) * Layout::tile_bytes +
                                             tile * 256 + lane % 16 / 8 * 128);
            }
            mma_16_halves(halves[step % 2], a, load_as<uint32_t>(weights + step * 16),
                          load_as<uint32_t>(weights + step * 16 + 8));
        }
        SB_EACH (i, 4)
            sums[i] = halves[0][i] + halves[1][i];
    }

    SB_DEVICE void weigh_keys(const uint8_t *block, uint32_t number, Visible visible) {
        const float *scales = reinterpret_cast<const float *>(block + Layout::scales);
        const BlockSummary summary = weigh_products<32>(
            [&](uint32_t slot) { return space.dots[warp][slot] * scales[slot]; }, space.query_scales[warp],
            scales + SB_BLOCK_KEYS, visible, space.weights[warp]);
        if (splits) {
            if (lane == 0)
                Partials<WIDTH>(op, row, first_head + warp).store(number, summary);
            return;
        }
        const sb_fold_factors factors =
            sb_fold_block(&fold, summary.level, summary.probability_sum, summary.weight_scale);
        if (lane == 0)
            space.factors[warp] = factors;
    }

    SB_DEVICE void add_values(const uint8_t *block, uint32_t number, int tile) {
        float sums[4];
        sum_values(block, tile * QUERIES + warp, sums);
        SB_EACH (side, 2) {
            if (query_of(side) >= count)
                continue;
            if (splits) {
                float *first =
                    Partials<WIDTH>(op, row, first_head + query_of(side)).sum(number, dimension_of(tile, 0));
                if constexpr (NARROW)
                    store_as(first, make_float2(sums[side], sums[side + 2]));
                else
                    first[0] = sums[side], first[8] = sums[side + 2];
                continue;
            }
            const sb_fold_factors factors = space.factors[query_of(side)];
            SB_EACH (half, 2) {
                float &total = totals[tile][2 * half + side];
                total = sb_fma(sums[2 * half + side], factors.add, sb_fold_rescale(total, factors.keep));
            }
        }
    }

    // The threads must have met since the block arrived, and they have met again when this returns. `number`
    // counts the blocks that the row sees.
    SB_DEVICE void take(const uint8_t *block, uint32_t number, Visible visible) {
        if (warp < SB_BLOCK_KEYS / 16)
            score_keys(block);
        __syncthreads();
        if (warp < count)
            weigh_keys(block, number, visible);
        __syncthreads();
        SB_EACH (tile, TILES_EACH)
            if (warp < WIDTH / 16)
                add_values(block, number, tile);
        __syncthreads();
    }

    SB_DEVICE void finish() const {
        if (splits)
            return;
        if (lane == 0)
            space.factors[warp].add = sb_reciprocal(fold.denominator);
        __syncthreads();
        auto *turned = reinterpret_cast<float(*)[WIDTH]>(space.stages); // gives each warp a query's results
        SB_EACH (tile, TILES_EACH)
            SB_EACH (i, 4)
                if (query_of(i) < count && dimension_of(tile, i) < op.head_width)
                    (NARROW ? turned[query_of(i)]
                            : head_of(op, op.output, row, first_head + query_of(i)))[dimension_of(tile, i)] =
                        sb_flush(totals[tile][i] * space.factors[query_of(i)].add);
        if constexpr (NARROW) {
            __syncthreads();
            SB_EACH (run, WIDTH / 32) {
                const float result = restore_result(op, turned[warp][run * 32 + lane]);
                if (warp < count && run * 32 + lane < op.head_width)
                    head_of(op, op.output, row, first_head + warp)[run * 32 + lane] = result;
            }
        }
    }
};

} // namespace
