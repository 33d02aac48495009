// Multiplies by the up matrices of LoRA adapters, and adds the results to finished products. A warp takes
// eight tokens and a few slabs. It quantizes the short rows itself, straight into the fragments of an mma.
#include "backend/cuda/adapters.h"
#include "backend/cuda/kernels/encode.cuh"
#include "backend/cuda/kernels/rows.cuh"

namespace {

constexpr int WARPS = 4, SLABS = 2;
constexpr uint32_t BLOCK_ROWS = WARPS * SLABS * SB_SLAB_ROWS;
constexpr uint32_t WIDE = SB_SCALING(SB_LAYOUT_WIDE), PLANES = sb_plane_count(SB_LAYOUT_WIDE);
constexpr uint32_t SLAB_BYTES = sb_slab_bytes(WIDE, PLANES), SCALES_AT = sb_trailer_offset(WIDE, PLANES, 0);

// Lane 4g + t has rows 2g and 2g + 1 of each slab for tokens 2t and 2t + 1, as [slab][token].
using Pairs = float2[SLABS][2];

// Holds a lane's part of one token's gated inputs, four for each step of 16. The first step's stay in
// registers, and any others are read again, which keeps the code short for the usual ranks.
struct Hidden {
    const float *values, *scales;
    uint32_t rank;
    float first[4];

    SB_DEVICE Hidden(const sb_cuda_up &up, uint32_t row)
        : values(row_of(up.hidden, row)), scales(row_of(up.scales, row)), rank(up.rank) {
        load(0, first);
    }

    // Padding makes the loads safe.
    SB_DEVICE void load(uint32_t step, float (&four)[4]) const {
        SB_EACH (half, 2) {
            const uint32_t column = step * 16 + half * 8 + lane_index() % 4 * 2;
            const float2 pair = load_as<float2>(values + column);
            const float2 gates = scales ? load_as<float2>(scales + column) : make_float2(1.0f, 1.0f);
            four[2 * half] = column < rank ? pair.x * gates.x : 0.0f;
            four[2 * half + 1] = column + 1 < rank ? pair.y * gates.y : 0.0f;
        }
    }

    template <class Action>
    SB_DEVICE void for_each_step(Action action) const {
#pragma unroll 1
        for (uint32_t step = 0; step * 16 < rank; step++) {
            float four[4] = {first[0], first[1], first[2], first[3]};
            if (step)
                load(step, four);
            action(step, four);
        }
    }

    SB_DEVICE sb_group_scale find_scale() const {
        uint32_t largest = 0, squares = 0;
        for_each_step(
            [&](uint32_t, const float(&four)[4]) { largest = max(largest, largest_magnitude<4>(four)); });
        for_each_step([&](uint32_t, const float(&four)[4]) {
            SB_EACH (i, 4)
                squares += sb_wide_square(four[i], sb_wide_prescale(largest, SB_WIDE_GROUP));
        });
        return sb_wide_scale(largest, group_sum<4>(squares), SB_WIDE_GROUP);
    }
};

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

    SB_DEVICE uint4 weights_of(const sb_cuda_up &up, int index, uint32_t step) const {
        const uint8_t *own = slab_of(up, index) + step * SB_PLANE_BYTES + lane_index() * 4;
        const auto word = [&](int matrix) { return load_as<uint32_t>(own + matrix * 128); };
        return make_uint4(word(0), word(1), word(2), word(3));
    }

    SB_DEVICE void add(const sb_cuda_up &up, Pairs &sums) const {
        uint4 weights[SLABS];
        float2 row_scales[SLABS];
        SB_EACH (s, SLABS) {
            weights[s] = weights_of(up, s, 0);
            row_scales[s] = load_as<float2>(slab_of(up, s) + SCALES_AT + lane_index() / 4 * 8);
        }
        const uint32_t token = min(first_token + lane_index() / 4, op.rows - 1);
        const Hidden hidden(up, op.selection ? op.selection[token] : token);
        const sb_group_scale group = hidden.find_scale();
        float dots[SLABS][4] = {};
        hidden.for_each_step([&](uint32_t step, float(&codes)[4]) {
            round_wide(codes, group);
            SB_EACH (s, SLABS)
                mma_16_halves(dots[s], step ? weights_of(up, s, step) : weights[s],
                              pack_halves(codes[0], codes[1]), pack_halves(codes[2], codes[3]));
        });
        SB_EACH (i, 2) {
            const float scale = __shfl_sync(ALL_LANES, group.scale, (lane_index() % 4 * 2 + i) * 4);
            SB_EACH (s, SLABS) {
                sums[s][i].x = sb_flush(sb_flush(dots[s][i] * row_scales[s].x * scale) + sums[s][i].x);
                sums[s][i].y = sb_flush(sb_flush(dots[s][2 + i] * row_scales[s].y * scale) + sums[s][i].y);
            }
        }
    }

    // The activations stand apart, so that a product without one jumps over them.
    SB_DEVICE void finish(const Pairs &products, Pairs &sums) const {
        const auto apply = [&](auto step) {
            SB_EACH (s, SLABS)
                SB_EACH (i, 2)
                    sums[s][i] = make_float2(sb_flush(step(sums[s][i].x, products[s][i].x)),
                                             sb_flush(step(sums[s][i].y, products[s][i].y)));
        };
        apply([](float sum, float product) { return product + sum; });
        if (of.activation == SB_SILU)
            apply([](float sum, float) { return sb_silu(sum); });
        else if (of.activation == SB_GELU_TANH)
            apply([](float sum, float) { return sb_gelu_tanh(sum); });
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
    warp.finish(products, sums);
    warp.for_each_pair(of.output, [&](int s, int i, float *at, bool is_whole) {
        if (is_whole)
            store_as(at, sums[s][i]);
        else
            *at = sums[s][i].x;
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
