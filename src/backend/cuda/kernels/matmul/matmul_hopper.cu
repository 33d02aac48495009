// The matmul for many tokens on Hopper. A block stays on its multiprocessor and takes tile after tile:
// one warpgroup feeds terms into shared memory, and two fold them.
#include "backend/cuda/kernels/matmul/product.cuh"
#include "backend/cuda/kernels/matmul/term_hopper.cuh"

#include <initializer_list>

namespace {

constexpr uint32_t SLABS = 8, ROWS = SLABS * SB_SLAB_ROWS, FEEDERS = 4, THREADS = (SLABS + FEEDERS) * 32;
// This many blocks take the same tokens and each fetch a part of them, or L2 could not keep up.
constexpr uint32_t CLUSTER = 2;

template <int PARTS>
struct Shape {
    static constexpr uint32_t tokens = PARTS * 64, operand_bytes = PARTS * PART_BYTES;
    static constexpr uint32_t stage_bytes = operand_bytes + SLABS * LARGEST_SLAB, stages = PARTS == 1 ? 4 : 3;
};

struct Arguments {
    sb_cuda_matmul matmul;
    uint32_t row_blocks, token_blocks;
    uint32_t tiles; // of a cluster
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

constexpr uint32_t BAND = 8; // blocks of tokens that stay in L2 while all weights pass

// With ROUTED, the blocks of tokens are the order's tasks, which only the device has counted.
template <int PARTS, bool ROUTED>
struct Block {
    using S = Shape<PARTS>;
    const Arguments &arguments;
    Ring<S::stages> &ring;
    uint8_t *shared;
    uint32_t turn;

    SB_DEVICE uint8_t *stage() const {
        return shared + turn % S::stages * S::stage_bytes;
    }
    SB_DEVICE uint32_t rank() const {
        return blockIdx.x % CLUSTER;
    }

    // A block without rows of its own repeats its partner's, with no tokens to store.
    template <class Action>
    SB_DEVICE void for_each_tile(Action action) {
        const sb_cuda_matmul &matmul = arguments.matmul;
        const uint32_t token_blocks = ROUTED ? *matmul.order.task_count : arguments.token_blocks;
        const uint32_t across = SB_DIVIDE_UP(arguments.row_blocks, CLUSTER), band_tiles = across * BAND;
        const uint32_t tiles = ROUTED ? across * token_blocks : arguments.tiles;
        for (uint32_t tile = blockIdx.x / CLUSTER; tile < tiles; tile += gridDim.x / CLUSTER) {
            const uint32_t band = tile / band_tiles * BAND, width = min(BAND, token_blocks - band);
            const uint32_t own = tile % band_tiles / width * CLUSTER + rank();
            const uint32_t token_block = band + tile % band_tiles % width;
            uint32_t row_block = min(own, arguments.row_blocks - 1);
            const sb_cuda_product &product = find_product(matmul, ROWS, row_block);
            const sb_cuda_task task =
                ROUTED ? matmul.order.tasks[token_block] : sb_cuda_task{0, token_block * S::tokens};
            const uint32_t end_token = ROUTED ? task.first_slot + task.tokens : matmul.tokens;
            action(product, row_block, task.expert, task.first_slot,
                   own < arguments.row_blocks ? end_token : 0);
        }
    }

    SB_DEVICE void feed(const sb_cuda_product &product, uint32_t row_block, uint32_t expert,
                        uint32_t first_token, uint32_t tokens) {
        const sb_cuda_matrix &matrix = product.matrix;
        constexpr int OWN = SLABS / FEEDERS;
        const uint32_t feeder = warp_index() - SLABS,
                       slab_bytes = sb_slab_bytes(matrix.scaling, matrix.planes);
        const uint32_t bytes = S::operand_bytes / FEEDERS / CLUSTER;
        const uint32_t offset = (rank() * FEEDERS + feeder) * bytes;
        const uint8_t *operand =
            arguments.matmul.operand + size_t(first_token / SB_TILE_TOKENS) * SB_TILE_BYTES + offset;
        const uint8_t *slabs[OWN];
        SB_EACH (i, OWN)
            slabs[i] = first_slab(matrix, row_block * SLABS + feeder * OWN + i, slab_bytes) +
                       (ROUTED ? slabs_of_expert(matrix, expert, slab_bytes) - matrix.slabs : 0);
#pragma unroll 1
        for (uint32_t term = 0; term < matrix.terms;
             term++, turn++, operand += operand_term_bytes(arguments.matmul)) {
            auto &filled = ring.begin_filling(turn);
            if (!is_elected())
                continue;
            filled.arrive_expecting(S::operand_bytes / FEEDERS + OWN * slab_bytes);
            filled.start_bulk_copy_to_cluster(stage() + offset, operand, bytes, CLUSTER);
            SB_EACH (i, OWN)
                filled.start_bulk_copy(stage() + S::operand_bytes + (feeder * OWN + i) * slab_bytes,
                                       slabs[i] + term * slab_bytes, slab_bytes);
        }
        if (ROUTED || !product.residual.first)
            return;
        const uint32_t row_bytes = min(ROWS, uint32_t(product.residual.stride) - row_block * ROWS) * 4;
        const uint32_t token = first_token + threadIdx.x % S::tokens;
        if (token < tokens)
            prefetch_to_l2(product.residual.first + token * product.residual.stride + row_block * ROWS,
                           row_bytes);
    }

    // A float scale for every 32 weights makes the scaling the cost, and only mma.sync can start each sum
    // at a constant, which saves a third of it. So those formats take warps of 32 rows and half the tokens.
    template <Way WAY>
    SB_DEVICE void multiply(const sb_cuda_product &product, uint32_t row_block, uint32_t expert,
                            uint32_t first_token, uint32_t tokens, const Baton &baton) {
        constexpr bool BLOCK_SCALED = WAY == Way::BLOCK_SCALED || WAY == Way::OTHER_BLOCKS;
        constexpr int GROUPS = BLOCK_SCALED ? 2 : PARTS, TILES = BLOCK_SCALED ? 4 * PARTS : 8;
        const uint32_t warp = warp_index();
        const uint32_t slab = BLOCK_SCALED ? warp % 4 * 2 : warp, tile = BLOCK_SCALED ? warp / 4 * TILES : 0;
        float sums[GROUPS][TILES][4] = {};
        with_format(product.matrix, [&](auto format) {
            using F = decltype(format);
            if constexpr (way_of(F::scaling, F::planes) == WAY) {
#pragma unroll 1
                for (uint32_t term = 0; term < product.matrix.terms; term++, turn++) {
                    ring.begin_draining(turn);
                    const uint8_t *weights = stage() + S::operand_bytes + slab * F::bytes;
                    const auto release = [&] { ring.end_draining(turn, CLUSTER); };
                    if constexpr (WAY == Way::DIRECT)
                        fold_direct_term(SlabInRegisters<F>(weights), stage(), baton, sums, release);
                    else if constexpr (BLOCK_SCALED)
                        fold_shared_term<F>(weights, stage() + tile * SB_TILE_BYTES, sums), release();
                    else
                        fold_sliced_term(SlabInRegisters<F>(weights, product.matrix.codebook), stage(), baton,
                                         sums),
                            release();
                }
            }
        });
        store_fragments<ROUTED>(product, row_block * ROWS + slab * SB_SLAB_ROWS,
                                BLOCK_SCALED ? SB_SLAB_ROWS : 0, first_token + tile * SB_TILE_TOKENS,
                                BLOCK_SCALED ? 0 : TILES * SB_TILE_TOKENS, tokens, sums, expert,
                                arguments.matmul.order.choices);
    }
};

#endif

template <int PARTS, bool ROUTED, Way WAY>
__global__ __launch_bounds__(THREADS, 1) void streamed(const __grid_constant__ Arguments arguments) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    extern __shared__ __align__(128) uint8_t shared[];
    __shared__ Ring<Shape<PARTS>::stages> ring;
    ring.initialize(FEEDERS, SLABS, CLUSTER);
    Block<PARTS, ROUTED> block = {arguments, ring, shared, 0};
    let_next_kernel_start();
    wait_for_inputs();
    if (warp_index() >= SLABS) {
        give_up_registers<24>();
        block.for_each_tile(
            [&](const sb_cuda_product &product, auto... tile) { block.feed(product, tile...); });
        meet_cluster(); // a partner may still be signalling this block
    } else {
        take_registers<240>();
        const Baton baton;
        block.for_each_tile([&](const sb_cuda_product &product, auto... tile) {
            block.template multiply<WAY>(product, tile..., baton);
        });
        baton.finish();
        meet_cluster();
    }
#else
    __trap(); // built without sm_90a, which the probe finds out
#endif
}

template <int PARTS>
Arguments arguments_for(const sb_cuda_matmul &matmul) {
    const uint32_t rows = row_blocks(matmul, ROWS);
    const uint32_t token_blocks =
        matmul.order.tasks ? matmul.likely_tasks : SB_DIVIDE_UP(matmul.tokens, Shape<PARTS>::tokens);
    return {matmul, rows, token_blocks, token_blocks * SB_DIVIDE_UP(rows, CLUSTER)};
}

template <int PARTS, bool ROUTED>
void launch_shape(const sb_cuda_queue *queue, const Arguments &arguments, Way way) {
    const Kernel<Arguments> *const kernels[] = {
        &listed<streamed<PARTS, ROUTED, Way::BLOCK_SCALED>, with_warpgroups>,
        &listed<streamed<PARTS, ROUTED, Way::OTHER_BLOCKS>, with_warpgroups>,
        &listed<streamed<PARTS, ROUTED, Way::SLICED>, with_warpgroups>,
        &listed<streamed<PARTS, ROUTED, Way::OTHER_SLICES>, with_warpgroups>,
        &listed<streamed<PARTS, ROUTED, Way::DIRECT>, with_warpgroups>};
    launch(
        queue, *kernels[int(way)],
        Grid(SB_MIN(arguments.tiles, queue->multiprocessors / CLUSTER) * CLUSTER, arguments.tiles * CLUSTER),
        THREADS, Shape<PARTS>::stages * Shape<PARTS>::stage_bytes, arguments, CLUSTER);
}

enum Tiling { FEW_ROWS, RELAY_16, RELAY_32, RELAY_48, RELAY_64, RELAY_80, RELAY_96, NARROW, BROAD };

// Times are in units of 10 ns, as measured on an H100 and an H200.
struct TilingCost {
    uint32_t rows, tokens, sharers;
    uint32_t start, term[4]; // of a tile: direct, block-scaled, sliced, and sliced with fine scales
};

constexpr uint32_t NEVER = 1 << 20; // the widest relays gain too little with other weights than K-quants

constexpr TilingCost TILING_COSTS[] = {{SB_SLAB_ROWS, 32, 1, 280, {12, 17, 13, 17}},
                                       {SB_CUDA_RELAY_ROWS, 16, 1, 330, {33, 42, 25, 37}},
                                       {SB_CUDA_RELAY_ROWS, 32, 1, 330, {33, 57, 39, 55}},
                                       {SB_CUDA_RELAY_ROWS, 48, 1, 345, {37, 72, 48, 73}},
                                       {SB_CUDA_RELAY_ROWS, 64, 1, 360, {45, 90, 59, 78}},
                                       {SB_CUDA_RELAY_ROWS, 80, 1, 375, {NEVER, NEVER, 68, 90}},
                                       {SB_CUDA_RELAY_ROWS, 96, 1, 600, {NEVER, NEVER, 79, 104}},
                                       {ROWS, Shape<1>::tokens, CLUSTER, 490, {62, 146, 110, 156}},
                                       {ROWS, Shape<2>::tokens, CLUSTER, 700, {95, 270, 190, 212}}};

uint32_t term_cost(const TilingCost &cost, const sb_cuda_matrix &matrix) {
    if (sb_is_direct(matrix.scaling) || sb_scaling_has(matrix.scaling, SB_BLOCK_SCALES))
        return cost.term[!sb_is_direct(matrix.scaling)];
    return cost.term[2 + sb_scaling_has(matrix.scaling, SB_FINE_SCALES)];
}

// Gives the time of the busiest multiprocessor, which has a tile of the slowest product. The few-row kernel
// waits for its operand as long as for one more tile.
uint64_t time_with(const sb_cuda_queue *queue, const sb_cuda_matmul &matmul, Tiling tiling) {
    const TilingCost &cost = TILING_COSTS[tiling];
    const uint64_t tiles = uint64_t(SB_DIVIDE_UP(matmul.tokens, cost.tokens)) *
                           SB_DIVIDE_UP(row_blocks(matmul, cost.rows), cost.sharers);
    const uint64_t waves = SB_DIVIDE_UP(tiles, queue->multiprocessors / cost.sharers) + (tiling == FEW_ROWS);
    const sb_cuda_matrix &first = matmul.products[0].matrix;
    uint32_t slowest = 0;
    for (uint32_t i = 0; i < matmul.count; i++)
        slowest = SB_MAX(slowest, term_cost(cost, matmul.products[i].matrix));
    return cost.start + first.terms * ((waves - 1) * term_cost(cost, first) + slowest);
}

Tiling tiling_of(const sb_cuda_queue *queue, const sb_cuda_matmul &matmul) {
    const sb_cuda_matrix &first = matmul.products[0].matrix;
    Tiling best = BROAD;
    for (const Tiling tiling :
         {NARROW, RELAY_96, RELAY_80, RELAY_64, RELAY_48, RELAY_32, RELAY_16, FEW_ROWS}) {
        const bool can = tiling == FEW_ROWS ? matmul.tokens <= SB_CUDA_MOST_FEW_ROWS
                                            : tiling == NARROW || is_usual(first.scaling, first.planes);
        if (can && time_with(queue, matmul, tiling) < time_with(queue, matmul, best))
            best = tiling;
    }
    return best;
}

void launch_products(const sb_cuda_queue *queue, const sb_cuda_matmul &matmul, Way way) {
    static_assert(Shape<1>::tokens == SB_CUDA_LARGE_TASK_TOKENS, "a task is one tile");
    if (matmul.order.tasks) {
        launch_shape<1, true>(queue, arguments_for<1>(matmul), way);
        return;
    }
    const Tiling tiling = tiling_of(queue, matmul);
    if (tiling == FEW_ROWS)
        sb_cuda_launch_few_rows(queue, &matmul, 1);
    else if (tiling == NARROW)
        launch_shape<1, false>(queue, arguments_for<1>(matmul), way);
    else if (tiling == BROAD)
        launch_shape<2, false>(queue, arguments_for<2>(matmul), way);
    else
        sb_cuda_launch_relay(queue, &matmul, TILING_COSTS[tiling].tokens);
}

} // namespace

bool sb_cuda_has_few_rows(const sb_cuda_queue *queue, const sb_cuda_matmul *matmul) {
    if (matmul->order.tasks)
        return matmul->order.task_tokens < SB_CUDA_LARGE_TASK_TOKENS;
    if (!queue->warpgroups)
        return matmul->tokens <= SB_CUDA_MOST_FEW_ROWS;
    return matmul->tokens <= 2 * SB_TILE_TOKENS || tiling_of(queue, *matmul) == FEW_ROWS;
}

void sb_cuda_launch_hopper(const sb_cuda_queue *queue, const sb_cuda_matmul *matmul) {
    for_each_run(*matmul, way_of,
                 [&](const sb_cuda_matmul &alike, Way way) { launch_products(queue, alike, way); });
}
