// Multiplies by the up matrices of LoRA adapters, and adds the results to finished products. A warp takes
// eight tokens and a few slabs. It quantizes the short rows itself, straight into the fragments of an mma.
#include "backend/cuda/adapters.h"
#include "backend/cuda/kernels/encode.cuh"
#include "backend/cuda/kernels/rows.cuh"

namespace {

constexpr int WARPS = 4, SLABS = 4, STEPS = SB_CUDA_MOST_RANK / 16;
constexpr uint32_t BLOCK_ROWS = WARPS * SLABS * SB_SLAB_ROWS;
constexpr uint32_t WIDE = SB_SCALING(SB_LAYOUT_WIDE), PLANES = sb_plane_count(SB_LAYOUT_WIDE);
constexpr uint32_t SLAB_BYTES = sb_slab_bytes(WIDE, PLANES), SCALES_AT = sb_trailer_offset(WIDE, PLANES, 0);

// Lane 4g + t has rows 2g and 2g + 1 of each slab for tokens 2t and 2t + 1, as [slab][token].
using Pairs = float2[SLABS][2];

struct Warp {
    const sb_cuda_adapters &op;
    const sb_cuda_adapted_product &of;
    uint32_t first_slab, first_token;

    // Past the matrix's end it gives the last slab again, whose results are then not stored.
    SB_DEVICE const uint8_t *slab_of(const sb_cuda_up &up, uint32_t index) const {
        return up.slabs + size_t(min(first_slab + index, (of.width - 1) / SB_SLAB_ROWS)) * SLAB_BYTES;
    }

    SB_DEVICE void prefetch(const sb_cuda_up &up) const {
        prefetch_to_l2(slab_of(up, lane_index()), SB_DIVIDE_UP(up.rank, 16U) * SB_PLANE_BYTES);
        prefetch_to_l2(slab_of(up, lane_index()) + SCALES_AT, SB_SLAB_ROWS * sizeof(float));
    }

    template <class Action>
    SB_DEVICE void for_each_pair(const sb_cuda_rows &rows, Action action) const {
        SB_EACH (s, SLABS)
            SB_EACH (i, 2) {
                const uint32_t token = first_token + lane_index() % 4 * 2 + i;
                const uint32_t row = (first_slab + s) * SB_SLAB_ROWS + lane_index() / 4 * 2;
                if (token < op.rows && row < of.width)
                    action(s, i, row_of(rows, token) + row, row + 1 < of.width);
            }
    }

    // Padding makes loading a pair of rows safe.
    SB_DEVICE void load(const sb_cuda_rows &rows, Pairs &pairs) const {
        if (rows.first)
            for_each_pair(rows,
                          [&](int s, int i, const float *at, bool) { pairs[s][i] = load_as<float2>(at); });
    }

    // Gives the lane's codes of token g, and returns that token's scale.
    SB_DEVICE float quantize(const sb_cuda_up &up, float (&codes)[4 * STEPS]) const {
        const uint32_t token = min(first_token + lane_index() / 4, op.rows - 1);
        const uint32_t source = op.selection ? op.selection[token] : token;
        const float *hidden = row_of(up.hidden, source), *scales = row_of(up.scales, source);
        SB_EACH (i, 4 * STEPS) {
            const uint32_t column = i / 2 * 8 + lane_index() % 4 * 2 + i % 2;
            codes[i] = column < up.rank ? hidden[column] * (scales ? scales[column] : 1.0f) : 0.0f;
        }
        return encode_wide<4>(codes);
    }

    SB_DEVICE void add(const sb_cuda_up &up, Pairs &sums) const {
        float codes[4 * STEPS], dots[SLABS][4] = {};
        uint4 weights[STEPS][SLABS];
        float2 row_scales[SLABS];
        SB_EACH (s, SLABS) {
            const uint8_t *slab = slab_of(up, s);
            row_scales[s] = load_as<float2>(slab + SCALES_AT + lane_index() / 4 * 8);
            SB_EACH (step, STEPS) {
                const auto word = [&](int matrix) {
                    return load_as<uint32_t>(slab + step * SB_PLANE_BYTES + matrix * 128 + lane_index() * 4);
                };
                weights[step][s] =
                    16U * step < up.rank ? make_uint4(word(0), word(1), word(2), word(3)) : uint4();
            }
        }
        const float own_scale = quantize(up, codes);
        SB_EACH (step, STEPS)
            SB_EACH (s, SLABS)
                mma_16_halves(dots[s], weights[step][s], pack_halves(codes[4 * step], codes[4 * step + 1]),
                              pack_halves(codes[4 * step + 2], codes[4 * step + 3]));
        SB_EACH (i, 2) {
            const float scale = __shfl_sync(ALL_LANES, own_scale, (lane_index() % 4 * 2 + i) * 4);
            SB_EACH (s, SLABS) {
                sums[s][i].x = sb_flush(sb_flush(dots[s][i] * row_scales[s].x * scale) + sums[s][i].x);
                sums[s][i].y = sb_flush(sb_flush(dots[s][2 + i] * row_scales[s].y * scale) + sums[s][i].y);
            }
        }
    }

    SB_DEVICE float finish(float product, float sum) const {
        const float value = sb_flush(product + sum);
        if (of.activation == SB_IDENTITY)
            return value;
        return sb_flush(of.activation == SB_SILU ? sb_silu(value) : sb_gelu_tanh(value));
    }
};

__global__ __launch_bounds__(WARPS * 32) void add_adapters(const __grid_constant__ sb_cuda_adapters op) {
    let_next_kernel_start();
    uint32_t index = 0, block = blockIdx.y;
    while (block * BLOCK_ROWS >= op.products[index].width)
        block -= SB_DIVIDE_UP(op.products[index++].width, BLOCK_ROWS);
    const sb_cuda_adapted_product &of = op.products[index];
    const Warp warp = {op, of, (block * WARPS + warp_index()) * SLABS, blockIdx.x * SB_TILE_TOKENS};
    for (uint32_t i = 0; i < of.up_count && blockIdx.x == 0 && lane_index() < SLABS; i++)
        warp.prefetch(of.ups[i]);
    wait_for_inputs();
    Pairs products = {}, sums = {};
    warp.load(of.product, products);
    warp.load(of.residual, sums);
#pragma unroll 1
    for (uint32_t i = 0; i < of.up_count; i++)
        warp.add(of.ups[i], sums);
    warp.for_each_pair(of.output, [&](int s, int i, float *at, bool is_whole) {
        const float2 pair = make_float2(warp.finish(products[s][i].x, sums[s][i].x),
                                        warp.finish(products[s][i].y, sums[s][i].y));
        if (is_whole)
            store_as(at, pair);
        else
            *at = pair.x;
    });
}

} // namespace

void sb_cuda_launch_adapters(const sb_cuda_queue *queue, const sb_cuda_adapters *op) {
    uint32_t blocks = 0;
    for (uint32_t i = 0; i < op->count; i++)
        blocks += SB_DIVIDE_UP(op->products[i].width, BLOCK_ROWS);
    launch(queue, listed<add_adapters>, dim3(SB_DIVIDE_UP(op->rows, SB_TILE_TOKENS), blocks), WARPS * 32, 0,
           *op);
}
