// The matmul for many tokens on mma.sync: a block walks K while the next term is copied to shared memory.
#include "backend/cuda/kernels/matmul/product.cuh"

namespace {

// FP8 has large tiles of its own, since it would make the usual formats spill. Its small ones are the
// others'.
enum class Kind { USUAL, FP8, OTHER };

constexpr __host__ __device__ Kind kind_of(uint32_t scaling, uint32_t planes) {
    return scaling == Fp8::scaling ? Kind::FP8 : (is_usual(scaling, planes) ? Kind::USUAL : Kind::OTHER);
}

template <int ROW_WARPS, int TOKEN_WARPS, int WARP_TILES, int RESIDENT, Kind KIND>
struct Shape {
    static constexpr Kind kind = KIND;
    static constexpr int row_warps = ROW_WARPS, warp_slabs = 2, warp_tiles = WARP_TILES;
    static constexpr int resident = RESIDENT, warps = ROW_WARPS * TOKEN_WARPS;
    static constexpr uint32_t slabs = ROW_WARPS * warp_slabs, tiles = TOKEN_WARPS * WARP_TILES;
    static constexpr uint32_t rows = slabs * SB_SLAB_ROWS, tokens = tiles * SB_TILE_TOKENS;
    static constexpr uint32_t stage_bytes = tiles * SB_TILE_BYTES + slabs * LARGEST_SLAB;
    static_assert(slabs == warps, "each warp copies one slab");
};

template <class S, class F>
SB_DEVICE void walk_terms(const sb_cuda_matmul &matmul, const sb_cuda_matrix &matrix, uint32_t row_block,
                          uint8_t *shared, float (&sums)[S::warp_slabs][S::warp_tiles][4]) {
    const uint32_t warp = warp_index();
    const uint8_t *weights = first_slab(matrix, row_block * S::slabs + warp, F::bytes);
    const size_t operand_offset = size_t(blockIdx.x) * S::tiles * SB_TILE_BYTES;
    const auto start_stage = [&](uint32_t term) {
        uint8_t *stage = shared + term % 2 * S::stage_bytes;
        start_copy<32, F::bytes>(stage + S::tiles * SB_TILE_BYTES + warp * F::bytes,
                                 weights + size_t(term) * F::bytes, lane_index());
        start_copy<S::warps * 32, S::tiles * SB_TILE_BYTES>(
            stage, matmul.operand + term * operand_term_bytes(matmul) + operand_offset, threadIdx.x);
    };
    start_stage(0);
    for (uint32_t term = 0; term < matrix.terms; term++) {
        finish_copies();
        __syncthreads();
        if (term + 1 < matrix.terms)
            start_stage(term + 1);
        const uint8_t *stage = shared + term % 2 * S::stage_bytes;
        fold_shared_term<F>(stage + S::tiles * SB_TILE_BYTES + warp % S::row_warps * S::warp_slabs * F::bytes,
                            stage + warp / S::row_warps * S::warp_tiles * SB_TILE_BYTES, sums,
                            matrix.codebook);
    }
}

template <class S>
__global__ __launch_bounds__(S::warps * 32,
                             S::resident) void tiled(const __grid_constant__ sb_cuda_matmul matmul) {
    extern __shared__ __align__(128) uint8_t shared[];
    uint32_t row_block = blockIdx.y;
    const sb_cuda_product &product = find_product(matmul, S::rows, row_block);
    float sums[S::warp_slabs][S::warp_tiles][4] = {};
    wait_for_inputs();
    with_format(product.matrix, [&](auto format) {
        using F = decltype(format);
        constexpr Kind kind = kind_of(F::scaling, F::planes);
        if constexpr (kind == S::kind || (kind == Kind::FP8 && S::kind == Kind::OTHER))
            walk_terms<S, F>(matmul, product.matrix, row_block, shared, sums);
    });
    let_next_kernel_start();
    const uint32_t warp = warp_index();
    store_fragments(product, row_block * S::rows + warp % S::row_warps * S::warp_slabs * SB_SLAB_ROWS,
                    SB_SLAB_ROWS,
                    blockIdx.x * S::tokens + warp / S::row_warps * S::warp_tiles * SB_TILE_TOKENS, 0,
                    matmul.tokens, sums);
}

template <class S>
dim3 grid_of(const sb_cuda_matmul &matmul) {
    return dim3(SB_DIVIDE_UP(matmul.tokens, S::tokens), row_blocks(matmul, S::rows));
}

template <class S>
bool can_take(const sb_cuda_queue *queue) {
    return !queue->warpgroups && 2 * S::stage_bytes <= queue->shared_bytes;
}

template <class S>
void launch_shape(const sb_cuda_queue *queue, const sb_cuda_matmul &matmul) {
    launch(queue, listed<tiled<S>, can_take<S>>, grid_of<S>(matmul), S::warps * 32, 2 * S::stage_bytes,
           matmul);
}

using Large = Shape<4, 2, 8, 1, Kind::USUAL>;
using LargeFp8 = Shape<4, 2, 8, 1, Kind::FP8>;
using Small = Shape<2, 2, 4, 3, Kind::USUAL>;
using Other = Shape<2, 2, 4, 2, Kind::OTHER>;

} // namespace

void sb_cuda_launch_tiled(const sb_cuda_queue *queue, const sb_cuda_matmul *matmul) {
    for_each_run(*matmul, kind_of, [&](const sb_cuda_matmul &alike, Kind kind) {
        const dim3 grid = grid_of<Large>(alike);
        const bool is_large = grid.x * grid.y >= queue->multiprocessors * 3 / 4 && can_take<Large>(queue);
        if (kind == Kind::USUAL)
            (is_large ? launch_shape<Large> : launch_shape<Small>)(queue, alike);
        else
            (is_large && kind == Kind::FP8 ? launch_shape<LargeFp8> : launch_shape<Other>)(queue, alike);
    });
}
