// The matmul on Hopper for a batch of sequences, whose few tokens would leave most multiprocessors without a
// tile of matmul_hopper.cu. A tile has only 64 rows here. Three warpgroups take its terms in turn, and relay
// the sums through shared memory, so that the terms are still folded in order.
#include "backend/cuda/kernels/matmul/product.cuh"
#include "backend/cuda/kernels/matmul/term_hopper.cuh"

namespace {

constexpr uint32_t SLABS = 4, ROWS = SLABS * SB_SLAB_ROWS, GROUPS = 3, THREADS = (GROUPS + 1) * 128;
static_assert(ROWS == SB_CUDA_RELAY_ROWS, "the choice of a kernel counts its tiles");

template <int TILES>
struct Stages {
    static constexpr uint32_t count = TILES <= 8 ? 9 - TILES / 2 : 10 - TILES / 2,
                              tokens = TILES * SB_TILE_TOKENS;
    struct {
        uint8_t operand[TILES * SB_TILE_BYTES], weights[SLABS * LARGEST_SLAB];
    } of[count];
    float4 sums[TILES][128];
};

struct Arguments {
    sb_cuda_matmul matmul;
    uint32_t token_blocks, tiles;
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

constexpr uint32_t WEIGHT_FEEDERS = 2;

// The warpgroups take turns in a circle, from the first. Each waits for both others, at an mbarrier, because
// racecheck sees no order that passes through a third or through bar.arrive.
struct Relay {
    Barrier (&ready)[GROUPS];
    uint32_t group = warp_index() / 4;

    SB_DEVICE void start() const {
        SB_EACH (other, int(GROUPS - 1))
            if (uint32_t(other) < group)
                ready[other].arrive();
    }
    SB_DEVICE void take(uint32_t turn) const {
        ready[group].wait(turn / GROUPS);
    }
    SB_DEVICE void pass() const {
        SB_EACH (ahead, int(GROUPS - 1))
            ready[(group + 1 + ahead) % GROUPS].arrive();
    }
};

template <int TILES>
struct Block {
    using S = Stages<TILES>;
    const Arguments &arguments;
    Ring<S::count> &ring;
    S &stages;

    // Neighbouring blocks take the same weights, so that these leave memory once.
    template <class Action>
    SB_DEVICE void for_each_tile(Action action) const {
        const uint32_t terms = arguments.matmul.products[0].matrix.terms;
        uint32_t turn = 0;
#pragma unroll 1
        for (uint32_t tile = blockIdx.x; tile < arguments.tiles; tile += gridDim.x, turn += terms) {
            uint32_t row_block = tile / arguments.token_blocks;
            const sb_cuda_product &product = find_product(arguments.matmul, ROWS, row_block);
            action(product, row_block, tile % arguments.token_blocks * S::tokens, turn);
        }
    }

    SB_DEVICE void feed_operand(const sb_cuda_product &product, uint32_t first_token, uint32_t turn) const {
        const sb_cuda_matmul &matmul = arguments.matmul;
        const uint8_t *source = matmul.operand + size_t(first_token / SB_TILE_TOKENS) * SB_TILE_BYTES;
#pragma unroll 1
        for (const uint32_t end = turn + product.matrix.terms; turn < end;
             turn++, source += operand_term_bytes(matmul)) {
            auto &filled = ring.begin_filling(turn);
            if (!is_elected())
                continue;
            filled.arrive_expecting(TILES * SB_TILE_BYTES);
            filled.start_bulk_copy(stages.of[turn % S::count].operand, source, TILES * SB_TILE_BYTES);
        }
    }

    SB_DEVICE void feed_weights(uint32_t feeder, const sb_cuda_matrix &matrix, uint32_t row_block,
                                uint32_t turn) const {
        constexpr int OWN = SLABS / WEIGHT_FEEDERS;
        const uint32_t bytes = sb_slab_bytes(matrix.scaling, matrix.planes);
        const uint8_t *slabs[OWN];
        SB_EACH (i, OWN)
            slabs[i] = first_slab(matrix, row_block * SLABS + feeder * OWN + i, bytes);
#pragma unroll 1
        for (uint32_t term = 0; term < matrix.terms; term++, turn++) {
            auto &filled = ring.begin_filling(turn);
            if (!is_elected())
                continue;
            filled.arrive_expecting(OWN * bytes);
            SB_EACH (i, OWN)
                filled.start_bulk_copy(stages.of[turn % S::count].weights + (feeder * OWN + i) * bytes,
                                       slabs[i] + term * bytes, bytes);
        }
    }

    // Block-scaled formats take mma.sync, in warps of two slabs and half the tokens. So do the others where
    // the tokens are too few to pay for slicing the weights.
    template <Way WAY>
    SB_DEVICE void multiply(const sb_cuda_product &product, uint32_t row_block, uint32_t first_token,
                            uint32_t first_turn, const Relay &relay) const {
        constexpr int OWN_SLABS = WAY == Way::BLOCK_SCALED && TILES > 2 ? 2 : 1,
                      OWN_TILES = TILES / OWN_SLABS;
        const uint32_t warp = warp_index() % 4, terms = product.matrix.terms;
        const uint32_t slab = warp * OWN_SLABS % SLABS, tile = warp * OWN_SLABS / SLABS * OWN_TILES;
        uint32_t term = (relay.group + GROUPS - first_turn % GROUPS) % GROUPS;
        if (term >= terms)
            return;
        float sums[OWN_SLABS][OWN_TILES][4];
        with_format(product.matrix, [&](auto format) {
            using F = decltype(format);
            if constexpr (TILES == 2 ? is_usual(F::scaling, F::planes)
                                     : way_of(F::scaling, F::planes) == WAY) {
#pragma unroll 1
                do {
                    const uint32_t turn = first_turn + term;
                    const uint8_t *weights = stages.of[turn % S::count].weights + slab * F::bytes;
                    const uint8_t *operand = stages.of[turn % S::count].operand + tile * SB_TILE_BYTES;
                    ring.begin_draining(turn);
                    if constexpr (WAY == Way::BLOCK_SCALED || TILES <= (F::has(SB_FINE_SCALES) ? 4 : 2))
                        compute_shared_term<F>(weights, operand, sums);
                    else
                        compute_group_term(SlabInRegisters<F>(weights), operand, sums[0]);
                    float2 scales[OWN_TILES];
                    SB_EACH (t, OWN_TILES)
                        scales[t] = fold_scales<F>(Tile{operand + t * SB_TILE_BYTES});
                    ring.end_draining(turn, 1);
                    relay.take(turn);
                    SB_EACH (n, TILES)
                        fold(sums[n / OWN_TILES][n % OWN_TILES], scales[n % OWN_TILES],
                             stages.sums[n][threadIdx.x % 128], term == 0);
                    relay.pass();
                } while ((term += GROUPS) < terms);
            }
        });
        if (term != terms - 1 + GROUPS)
            return;
        // The epilogue has registers for only eight tiles.
        constexpr int PARTS = OWN_TILES > 8 ? 2 : OWN_SLABS, PART_TILES = TILES / PARTS;
        float parts[PARTS][PART_TILES][4];
        SB_EACH (n, TILES)
            SB_EACH (i, 4)
                parts[n / PART_TILES][n % PART_TILES][i] = sums[n / OWN_TILES][n % OWN_TILES][i];
        store_fragments(product, row_block * ROWS + slab * SB_SLAB_ROWS, (OWN_SLABS - 1) * SB_SLAB_ROWS,
                        first_token + tile * SB_TILE_TOKENS, (OWN_TILES - PART_TILES) * SB_TILE_TOKENS,
                        arguments.matmul.tokens, parts);
    }

    // Replaces a term's values by the sums so far.
    static SB_DEVICE void fold(float (&values)[4], float2 scales, float4 &relayed, bool is_first) {
        const float4 four = is_first ? float4() : relayed;
        const float before[4] = {four.x, four.y, four.z, four.w};
        SB_EACH (i, 4)
            values[i] = sb_fma(values[i], token_of(scales, i), before[i]);
        relayed = make_float4(values[0], values[1], values[2], values[3]);
    }
};

#endif

template <int TILES, Way WAY>
__global__ __launch_bounds__(THREADS, 1) void relayed(const __grid_constant__ Arguments arguments) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    extern __shared__ __align__(128) uint8_t shared[];
    __shared__ Ring<Stages<TILES>::count> ring;
    __shared__ Barrier ready[GROUPS];
    if (threadIdx.x < GROUPS)
        ready[threadIdx.x].initialize((GROUPS - 1) * 128);
    ring.prepare(WEIGHT_FEEDERS + 1, SLABS, 1);
    __syncthreads();
    const Block<TILES> block = {arguments, ring, *reinterpret_cast<Stages<TILES> *>(shared)};
    let_next_kernel_start();
    if (warp_index() >= GROUPS * 4) {
        give_up_registers<32>();
        const uint32_t feeder = warp_index() % 4;
        if (feeder == WEIGHT_FEEDERS)
            wait_for_inputs();
        block.for_each_tile(
            [&](const sb_cuda_product &product, uint32_t row_block, uint32_t first_token, uint32_t turn) {
                if (feeder < WEIGHT_FEEDERS)
                    block.feed_weights(feeder, product.matrix, row_block, turn);
                else if (feeder == WEIGHT_FEEDERS)
                    block.feed_operand(product, first_token, turn);
            });
    } else {
        take_registers<160>();
        wait_for_inputs();
        const Relay relay = {ready};
        relay.start();
        block.for_each_tile([&](const sb_cuda_product &product, auto... tile) {
            block.template multiply<WAY>(product, tile..., relay);
        });
    }
#else
    __trap(); // built without sm_90a, which the probe finds out
#endif
}

// With two tiles every format takes mma.sync, so one instance serves them all. Only K-quants get over eight.
template <int TILES>
const Kernel<Arguments> &kernel_for(Way way) {
    if constexpr (TILES == 2)
        return listed<relayed<TILES, Way::BLOCK_SCALED>, with_warpgroups>;
    else if constexpr (TILES > 8)
        return listed<relayed<TILES, Way::SLICED>, with_warpgroups>;
    else if (way == Way::BLOCK_SCALED)
        return listed<relayed<TILES, Way::BLOCK_SCALED>, with_warpgroups>;
    else
        return way == Way::SLICED ? listed<relayed<TILES, Way::SLICED>, with_warpgroups>
                                  : listed<relayed<TILES, Way::DIRECT>, with_warpgroups>;
}

// No more blocks start than the waves need, so that all have as many tiles and share the memory evenly.
template <int TILES>
void launch_shape(const sb_cuda_queue *queue, const sb_cuda_matmul &matmul) {
    const sb_cuda_matrix &matrix = matmul.products[0].matrix;
    const uint32_t token_blocks = SB_DIVIDE_UP(matmul.tokens, Stages<TILES>::tokens);
    const uint32_t tiles = token_blocks * row_blocks(matmul, ROWS);
    launch(queue, kernel_for<TILES>(way_of(matrix.scaling, matrix.planes)),
           Grid(SB_DIVIDE_UP(tiles, SB_DIVIDE_UP(tiles, queue->multiprocessors)), tiles), THREADS,
           sizeof(Stages<TILES>), Arguments{matmul, token_blocks, tiles});
}

} // namespace

void sb_cuda_launch_relay(const sb_cuda_queue *queue, const sb_cuda_matmul *matmul, uint32_t tile_tokens) {
    const decltype(&launch_shape<2>) launchers[] = {launch_shape<2>, launch_shape<4>,  launch_shape<6>,
                                                    launch_shape<8>, launch_shape<10>, launch_shape<12>};
    launchers[tile_tokens / 16 - 1](queue, *matmul);
}
