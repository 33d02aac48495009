// The matmul for decoding and for experts, where the weights' bytes are the cost. A block streams its rows
// through shared memory, and starts to before its inputs are ready. An item of work is eight terms of one
// tile of rows, or all terms of a few short ones. Eight warps compute a term each, others fold them in order,
// and one fetches.
#include "backend/cuda/kernels/barrier.cuh"
#include "backend/cuda/kernels/matmul/product.cuh"

namespace {

constexpr uint32_t TERMS = 8, MOST_STAGES = 16;
constexpr uint32_t MOST_SHARED_BYTES = 200 * 1024; // leaves room for the small kernels on either side
// Loads in flight beyond what keeps the memory busy would only make every other load wait behind them.
constexpr uint32_t FLYING_BYTES = 40 * 1024;

// Each kind of format has instances of its own, so that it costs the others no register.
enum class Kind { USUAL, OTHER, INDEXED };

constexpr __host__ __device__ Kind kind_of(uint32_t scaling, uint32_t planes) {
    return is_usual(scaling, planes) ? Kind::USUAL
                                     : (sb_codebook_layout(scaling) ? Kind::INDEXED : Kind::OTHER);
}

struct Arguments {
    sb_cuda_matmul matmul;
    uint32_t first_block, blocks; // of the grid
    uint32_t pass_tiles;          // of weight rows
    uint32_t row_blocks;          // of that many
    uint32_t item_tiles;
    uint32_t stages;
    uint32_t stage_bytes;
    uint32_t flying; // the most items on their way at once
    bool bulk_copies;
    uint32_t codebook_bytes; // which follow the stages
};

// A launch may hold a second matmul, which has the grid's last blocks.
struct Parts {
    Arguments of[2];
};

// A pass takes a few tiles of weight rows and one task's tokens along K. Its items go in rounds of the same
// eight terms of each tile, so that the operand is loaded once for them all.
struct Pass {
    const sb_cuda_product &product;
    uint32_t first_tile, tiles;
    sb_cuda_task task;
    bool is_last;
};

template <int TILES>
struct Shape {
    static constexpr uint32_t tokens = TILES * SB_TILE_TOKENS;
    static constexpr uint32_t folders = TILES == 1 ? 1 : 2, threads = (TERMS + folders + 1) * 32;
    using Fragments = float4[TILES][32];

    struct Terms {
        Fragments values[TERMS];
        float2 scales[TILES][4][TERMS];
    };

    static constexpr uint32_t fixed_bytes(uint32_t pass_tiles) {
        return 2 * sizeof(Terms) + pass_tiles * sizeof(Fragments);
    }
};

template <int TILES>
struct Block {
    using S = Shape<TILES>;
    using Fragments = typename S::Fragments;
    const Arguments &arguments;
    uint32_t terms;
    Barrier *filled, *drained;
    uint8_t *shared;
    uint32_t item = 0, stage = 0, lap = 0;

    SB_DEVICE typename S::Terms &terms_of_item() const {
        return reinterpret_cast<typename S::Terms *>(shared)[item % 2];
    }
    SB_DEVICE Fragments &sums_of(uint32_t tile_of_pass) const {
        return reinterpret_cast<Fragments *>(shared + 2 * sizeof(typename S::Terms))[tile_of_pass];
    }
    SB_DEVICE uint8_t *stage_start() const {
        return reinterpret_cast<uint8_t *>(&sums_of(arguments.pass_tiles)) + stage * arguments.stage_bytes;
    }

    SB_DEVICE uint8_t *codebook() const {
        return reinterpret_cast<uint8_t *>(&sums_of(arguments.pass_tiles)) +
               arguments.stages * arguments.stage_bytes;
    }

    // The first weights are fetched meanwhile. The folders meet here too, because racecheck at times
    // miscounts a barrier at which they wait while the others pass a second one.
    SB_DEVICE void copy_codebook() const {
        const uint8_t *source = arguments.matmul.products[0].matrix.codebook;
#pragma unroll 1
        for (uint32_t at = threadIdx.x * 16; at < arguments.codebook_bytes; at += TERMS * 32 * 16)
            start_piece<0>(shared_address(codebook()) + at, source + at);
        finish_copies();
        meet();
    }

    SB_DEVICE sb_cuda_task task_at(uint32_t index) const {
        if (const sb_cuda_task *tasks = arguments.matmul.order.tasks)
            return load_task(tasks + index);
        return {0, index * S::tokens, min(S::tokens, arguments.matmul.tokens - index * S::tokens)};
    }

    // Neighbouring blocks take the same weights, so that these leave memory once.
    template <class Action>
    SB_DEVICE void for_each_pass(Action action) {
        const sb_cuda_matmul &matmul = arguments.matmul;
        uint32_t tasks = SB_DIVIDE_UP(matmul.tokens, S::tokens);
        if (matmul.order.tasks) {
            if (!matmul.order_settled)
                wait_for_inputs();
            tasks = matmul.knows_tasks ? matmul.likely_tasks : load_settled(matmul.order.task_count);
        }
        const uint32_t passes = tasks * arguments.row_blocks;
#pragma unroll 1
        for (uint32_t index = blockIdx.x - arguments.first_block; index < passes; index += arguments.blocks) {
            uint32_t row_block = index / tasks;
            const sb_cuda_product &product =
                find_product(matmul, arguments.pass_tiles * SB_SLAB_ROWS, row_block);
            const uint32_t first = row_block * arguments.pass_tiles;
            action(Pass{product, first,
                        min(arguments.pass_tiles, SB_DIVIDE_UP(product.matrix.rows, SB_SLAB_ROWS) - first),
                        task_at(index % tasks), index + arguments.blocks >= passes});
        }
    }

    // After this the item's terms may be read.
    SB_DEVICE void meet() const {
        meet_at<S::threads - 32>(1);
    }
    SB_DEVICE void next_item() {
        item++;
        if (++stage == arguments.stages)
            stage = 0, lap++;
    }

    // Past the last term or token, it takes the last.
    template <class F>
    SB_DEVICE void load_operand(sb_cuda_task task, uint32_t term, TileInRegisters (&operand)[TILES]) const {
        const uint32_t offset = min(term, terms - 1) * uint32_t(operand_term_bytes(arguments.matmul));
        SB_EACH (n, TILES) {
            const uint32_t first = min(n * SB_TILE_TOKENS, task.tokens - 1);
            operand[n].template load<F>(
                arguments.matmul.operand +
                    (offset + (task.first_slot + first) / SB_TILE_TOKENS * SB_TILE_BYTES),
                task.tokens - first);
        }
    }

    // `begin` runs once the inputs are ready. Waiting this late keeps the way here off the critical path.
    template <class F, class Action>
    SB_DEVICE void compute_pass(const Pass &pass, uint32_t warp, Action begin) {
        constexpr bool LOADS_AHEAD = TILES <= 2 && !F::has(SB_BLOCK_SCALES); // as registers allow
        const uint32_t item_tiles = arguments.item_tiles, own_tile = item_tiles > 1 ? warp / terms : 0;
        const uint32_t first_term = warp - own_tile * terms;
        TileInRegisters operand[TILES], next[TILES];
        wait_for_inputs();
        if constexpr (LOADS_AHEAD)
            load_operand<F>(pass.task, first_term, next);
        begin();
#pragma unroll 1
        for (uint32_t term = first_term; term - first_term < terms; term += TERMS) {
            if constexpr (LOADS_AHEAD) {
                SB_EACH (n, TILES)
                    operand[n] = next[n];
                load_operand<F>(pass.task, term + TERMS, next);
            } else {
                load_operand<F>(pass.task, term, operand);
            }
#pragma unroll 1
            for (uint32_t tile = 0; tile < pass.tiles; tile += item_tiles, next_item()) {
                if (term < terms && own_tile < min(item_tiles, pass.tiles - tile)) {
                    filled[stage].wait(lap);
                    const SlabInRegisters<F> slab[] = {
                        SlabInRegisters<F>(stage_start() + warp * F::bytes, codebook())};
                    float results[1][TILES][4];
                    compute_term<F>(slab, operand, results);
                    SB_EACH (n, TILES) {
                        const float(&four)[4] = results[0][n];
                        terms_of_item().values[warp][n][lane_index()] =
                            make_float4(four[0], four[1], four[2], four[3]);
                        if (lane_index() < 4)
                            terms_of_item().scales[n][lane_index()][warp] = fold_scales<F>(operand[n]);
                    }
                }
                drained[stage].arrive();
                meet();
            }
        }
    }

    template <Kind KIND>
    SB_DEVICE void compute(uint32_t warp) {
        constexpr bool LOADS_EARLY = TILES == 1; // as registers allow
        if constexpr (KIND == Kind::INDEXED)
            copy_codebook();
        for_each_pass([&](const Pass &pass) {
            const auto epilogue_of = [&](uint32_t tile) {
                return Epilogue<TILES, true>(pass.product, (pass.first_tile + tile) * SB_SLAB_ROWS,
                                             pass.task.first_slot,
                                             tile < pass.tiles ? pass.task.first_slot + pass.task.tokens : 0);
            };
            Epilogue<TILES, true> epilogue = epilogue_of(warp);
            const auto load = [&] { epilogue.load(pass.task.expert, arguments.matmul.order.choices); };
            with_format(pass.product.matrix, [&](auto format) {
                if constexpr (kind_of(format.scaling, format.planes) == KIND)
                    compute_pass<decltype(format)>(pass, warp, [&] {
                        if (LOADS_EARLY)
                            load();
                    });
            });
            if (!LOADS_EARLY)
                epilogue = epilogue_of(warp), load();
            meet();
#pragma unroll 1
            for (uint32_t tile = warp; tile < pass.tiles; tile += TERMS) {
                if (tile != warp)
                    epilogue = epilogue_of(tile), load();
                float sums[TILES][4];
                SB_EACH (n, TILES) {
                    const float4 four = sums_of(tile)[n][lane_index()];
                    sums[n][0] = four.x, sums[n][1] = four.y, sums[n][2] = four.z, sums[n][3] = four.w;
                }
                epilogue.store(sums);
            }
        });
    }

    // Folds up to COUNT terms, which the warps from `first_warp` on computed.
    template <int COUNT>
    SB_DEVICE void fold_terms(uint32_t n, uint32_t first_warp, uint32_t first_term, Fragments &sums) const {
        const uint32_t lane = lane_index();
        float4 sum = first_term ? sums[n][lane] : float4(), values[COUNT];
        float2 scales[COUNT];
        SB_EACH (term, COUNT) {
            const uint32_t warp = min(first_warp + term, TERMS - 1);
            values[term] = terms_of_item().values[warp][n][lane];
            scales[term] = terms_of_item().scales[n][lane % 4][warp];
        }
        SB_EACH (term, COUNT) {
            const float4 value = values[term];
            const float2 scale = scales[term];
            if (first_term + term < terms)
                sum = make_float4(sb_fma(value.x, scale.x, sum.x), sb_fma(value.y, scale.y, sum.y),
                                  sb_fma(value.z, scale.x, sum.z), sb_fma(value.w, scale.y, sum.w));
        }
        sums[n][lane] = sum;
    }

    SB_DEVICE void fold_item(uint32_t folder, uint32_t first_term, uint32_t first_tile,
                             uint32_t tiles) const {
        if (arguments.item_tiles == 1) {
            SB_EACH (n, TILES / S::folders)
                fold_terms<TERMS>(n * S::folders + folder, 0, first_term, sums_of(first_tile));
            return;
        }
#pragma unroll 1
        for (uint32_t tile = 0; tile < tiles; tile++)
            SB_EACH (n, TILES / S::folders)
                fold_terms<TERMS / 2>(n * S::folders + folder, tile * terms, 0, sums_of(first_tile + tile));
    }

    template <Kind KIND>
    SB_DEVICE void fold(uint32_t folder) {
        if constexpr (KIND == Kind::INDEXED)
            meet();
        for_each_pass([&](const Pass &pass) {
#pragma unroll 1
            for (uint32_t term = 0; term < terms; term += TERMS)
#pragma unroll 1
                for (uint32_t tile = 0; tile < pass.tiles; tile += arguments.item_tiles, next_item()) {
                    meet();
                    fold_item(folder, term, tile, min(arguments.item_tiles, pass.tiles - tile));
                }
            meet();
        });
    }

    SB_DEVICE void copy_to_stage(const uint8_t *source, uint32_t bytes) const {
        if (!arguments.bulk_copies) {
#pragma unroll 4
            for (uint32_t at = lane_index() * 16; at < bytes; at += 32 * 16)
                start_piece<0>(shared_address(stage_start()) + at, source + at);
            filled[stage].arrive_after_copies();
            return;
        }
#if __CUDA_ARCH__ >= 900
        if (is_elected())
            filled[stage].fill(stage_start(), source, bytes, read_once());
#endif
    }

    SB_DEVICE void fetch() {
        for_each_pass([&](const Pass &pass) {
            const sb_cuda_matrix &matrix = pass.product.matrix;
            const uint32_t slab_bytes = sb_slab_bytes(matrix.scaling, matrix.planes);
            const uint8_t *slabs = slabs_of_expert(matrix, pass.task.expert, slab_bytes) +
                                   size_t(pass.first_tile) * terms * slab_bytes;
            uint32_t left = SB_DIVIDE_UP(pass.tiles, arguments.item_tiles) * SB_DIVIDE_UP(terms, TERMS);
#pragma unroll 1
            for (uint32_t term = 0; term < terms; term += TERMS)
#pragma unroll 1
                for (uint32_t tile = 0; tile < pass.tiles; tile += arguments.item_tiles, next_item()) {
                    const uint32_t count =
                        min(arguments.item_tiles, pass.tiles - tile) * min(TERMS, terms - term);
                    const bool wraps = stage < arguments.flying;
                    filled[stage + (wraps ? arguments.stages : 0) - arguments.flying].wait(lap + wraps);
                    drained[stage].wait(lap + 1);
                    copy_to_stage(slabs + (tile * terms + term) * slab_bytes, count * slab_bytes);
                    // If the next kernels started sooner, their loads would hold up these weights.
                    if (left-- <= 3 && pass.is_last)
                        let_next_kernel_start();
                }
        });
    }
};

// The bound for one tile keeps a thread to 128 registers, which leaves room for the small kernels.
template <int TILES, Kind KIND>
__global__ __launch_bounds__(TILES == 1 ? 512 : Shape<TILES>::threads,
                             1) void few_rows(const __grid_constant__ Parts parts) {
    const Arguments &arguments = parts.of[blockIdx.x >= parts.of[0].blocks];
    extern __shared__ __align__(128) uint8_t shared[];
    __shared__ Barrier filled[MOST_STAGES], drained[MOST_STAGES];
    if (threadIdx.x < arguments.stages) {
        filled[threadIdx.x].initialize(arguments.bulk_copies ? 1 : 32);
        drained[threadIdx.x].initialize(TERMS * 32);
    }
    __syncthreads();
    Block<TILES> block = {arguments, arguments.matmul.products[0].matrix.terms, filled, drained, shared};
    const uint32_t warp = warp_index();
    if (warp < TERMS)
        block.template compute<KIND>(warp);
    else if (warp == TERMS)
        block.fetch();
    else
        block.template fold<KIND>(warp - TERMS - 1);
}

bool has_large_memory(const sb_cuda_queue *queue) {
    return queue->shared_bytes >= 160 * 1024;
}

uint32_t item_tiles(const sb_cuda_matmul &matmul) {
    return SB_MAX(TERMS / matmul.products[0].matrix.terms, 1U);
}

struct PassSize {
    uint32_t tiles, cost;
};

uint32_t task_count(const sb_cuda_matmul &matmul, uint32_t tokens) {
    return matmul.order.tasks ? matmul.likely_tasks : SB_DIVIDE_UP(matmul.tokens, tokens);
}

// Chooses the size of pass that keeps the busiest of so many blocks least busy. A pass costs an extra item.
PassSize choose_pass(const sb_cuda_queue *queue, const sb_cuda_matmul &matmul, uint32_t tasks,
                     uint32_t blocks) {
    PassSize best = {1, UINT32_MAX};
    for (uint32_t tiles = 1; tiles <= (has_large_memory(queue) ? 16 : 8); tiles++) {
        const uint32_t waves = SB_DIVIDE_UP(tasks * row_blocks(matmul, tiles * SB_SLAB_ROWS), blocks);
        const uint32_t cost = waves * (SB_DIVIDE_UP(tiles, item_tiles(matmul)) + 1);
        if (cost < best.cost)
            best = {tiles, cost};
    }
    return best;
}

// Returns the fewest blocks with which the second matmul takes no longer than the first with the rest.
uint32_t blocks_of_second(const sb_cuda_queue *queue, const sb_cuda_matmul *matmuls, uint32_t tokens) {
    const auto time_of = [&](const sb_cuda_matmul &matmul, uint32_t blocks) {
        return choose_pass(queue, matmul, task_count(matmul, tokens), blocks).cost *
               SB_DIVIDE_UP(matmul.products[0].matrix.terms, TERMS);
    };
    const auto first_with = [&](uint32_t taken) {
        return time_of(matmuls[0], queue->multiprocessors - taken);
    };
    uint32_t low = 1, high = queue->multiprocessors - 1;
    while (low < high) {
        const uint32_t middle = (low + high) / 2;
        if (time_of(matmuls[1], middle) <= first_with(middle))
            high = middle;
        else
            low = middle + 1;
    }
    return low > 1 && time_of(matmuls[1], low - 1) < first_with(low) ? low - 1 : low;
}

template <int TILES>
void launch_shape(const sb_cuda_queue *queue, const sb_cuda_matmul *matmuls, uint32_t count, Kind kind) {
    using S = Shape<TILES>;
    Parts parts = {};
    const uint32_t spared = count > 1 ? blocks_of_second(queue, matmuls, S::tokens) : 0;
    uint32_t taken = 0, all_passes = 0;
    // Blocks that start early could otherwise pair up on one multiprocessor, and both take longer.
    size_t shared_bytes = queue->shared_bytes / 2;
    for (uint32_t i = 0; i < count; i++) {
        const sb_cuda_matmul &matmul = matmuls[i];
        const uint32_t tasks = task_count(matmul, S::tokens),
                       most = queue->multiprocessors - (i ? taken : spared);
        const uint32_t codebook_bytes =
            SB_CODEBOOK_BYTES(sb_codebook_layout(matmul.products[0].matrix.scaling));
        const uint32_t pass_tiles = choose_pass(queue, matmul, tasks, most).tiles,
                       fixed = S::fixed_bytes(pass_tiles) + codebook_bytes;
        const uint32_t row_passes = row_blocks(matmul, pass_tiles * SB_SLAB_ROWS),
                       passes = tasks * row_passes;
        const uint32_t terms = matmul.products[0].matrix.terms, blocks = SB_MIN(passes, most);
        const uint32_t items = SB_DIVIDE_UP(passes, blocks) * SB_DIVIDE_UP(pass_tiles, item_tiles(matmul)) *
                               SB_DIVIDE_UP(terms, TERMS);
        const uint32_t stage_bytes = item_tiles(matmul) * SB_MIN(terms, TERMS) * largest_slab(matmul);
        const uint32_t fitting =
            (SB_MIN(uint32_t(queue->shared_bytes) - 1024, MOST_SHARED_BYTES) - fixed) / stage_bytes;
        const uint32_t stages = SB_MIN(SB_MIN(fitting, MOST_STAGES), items);
        const uint32_t flying = SB_MIN(stages, SB_MAX(FLYING_BYTES / stage_bytes, 1U));
        parts.of[i] = {matmul, taken,       blocks, pass_tiles,      row_passes,    item_tiles(matmul),
                       stages, stage_bytes, flying, queue->overlaps, codebook_bytes};
        shared_bytes = SB_MAX(fixed + stages * stage_bytes, shared_bytes);
        taken += blocks, all_passes += passes;
    }
    constexpr Applies APPLIES = TILES == 4 ? has_large_memory : everywhere;
    const Kernel<Parts> *const kernels[] = {&listed<few_rows<TILES, Kind::USUAL>, APPLIES>,
                                            &listed<few_rows<TILES, Kind::OTHER>, APPLIES>,
                                            &listed<few_rows<TILES, Kind::INDEXED>, APPLIES>};
    launch(queue, *kernels[int(kind)], Grid(taken, all_passes), S::threads, shared_bytes, parts);
}

auto launcher_of(const sb_cuda_queue *queue, const sb_cuda_matmul &matmul) {
    const uint32_t tokens =
        matmul.order.tasks ? matmul.order.task_tokens : sb_cuda_task_tokens(queue, matmul.tokens);
    return tokens == 32 ? launch_shape<4> : (tokens == 16 ? launch_shape<2> : launch_shape<1>);
}

} // namespace

uint32_t sb_cuda_task_tokens(const sb_cuda_queue *queue, uint32_t tokens) {
    return tokens > 16 && has_large_memory(queue) ? 32 : (tokens > 8 ? 16 : 8);
}

void sb_cuda_launch_few_rows(const sb_cuda_queue *queue, const sb_cuda_matmul *matmuls, uint32_t count) {
    sb_cuda_matmul runs[2 * SB_MAX_PRODUCTS];
    Kind kinds[2 * SB_MAX_PRODUCTS];
    uint32_t run_count = 0;
    for (uint32_t i = 0; i < count; i++)
        for_each_run(matmuls[i], kind_of, [&](const sb_cuda_matmul &alike, Kind kind) {
            runs[run_count] = alike, kinds[run_count++] = kind;
        });
    for (uint32_t i = 0, together; i < run_count; i += together) {
        const auto launch_run = launcher_of(queue, runs[i]);
        together = 1 + (i + 1 < run_count && queue->multiprocessors > 1 && kinds[i + 1] == kinds[i] &&
                        launcher_of(queue, runs[i + 1]) == launch_run);
        launch_run(queue, runs + i, together, kinds[i]);
    }
}
