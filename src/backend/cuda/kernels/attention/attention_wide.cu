// Causal attention with the widest heads, latent or not, whose heads are already encoded. A thread block
// takes some queries that share a key head through their blocks of keys. One query's sums would fill a warp's
// registers, so the warps share out keys, then queries and then dimensions. Decoding may also spread the
// blocks over thread blocks, and attention_fold.cu then folds their results.
#include "backend/cuda/kernels/attention/few_queries.cuh"

namespace {

constexpr int WIDTH = SB_MAX_PLAIN_HEAD_WIDTH, ROTATED = SB_ROTATED_WIDTH;
constexpr uint32_t WARPS = THREADS / 32, CODE_BYTES = 2 * SB_BLOCK_KEYS * WIDTH;
constexpr int OWN_TILES = WIDTH / 16 / WARPS; // of 16 dimensions, that a warp sums

// TILES counts eights of queries. Fewer queries fit every GPU, and more read the cache less often.
constexpr int FEW = 2, MANY = 8;

struct Arguments : sb_cuda_attention {
    bool latent, splits;
    uint32_t run_blocks; // the thread blocks of one run and key head
};

// Rows are padded to spread over the banks. The first three members lie as a page of latents does.
template <int TILES>
struct Shared {
    static constexpr uint32_t COUNT = 8 * TILES;
    uint8_t codes[CODE_BYTES]; // the keys, and then the values
    uint8_t rotated_keys[2 * SB_BLOCK_KEYS * ROTATED];
    float scales[3][SB_BLOCK_KEYS]; // of the keys, the values and the rotated keys
    uint16_t query_codes[COUNT][WIDTH + ROTATED + 8];
    float products[COUNT][SB_BLOCK_KEYS + 4];
    __half weights[COUNT][SB_BLOCK_KEYS + 8];
    float query_scales[COUNT][2];
    sb_fold_factors factors[COUNT]; // at the end, each `add` is the inverse of the denominator
};
static_assert(offsetof(Shared<FEW>, scales) == SB_LATENT_SCALES_AT && sizeof(Shared<FEW>) <= 99 * 1024);

// Gives two steps of an mma's B, from eight rows of halves.
template <class Row>
SB_DEVICE uint4 load_columns(const Row *rows, uint32_t first) {
    return load_matrices(
        reinterpret_cast<const uint8_t *>(rows[lane_index() % 8] + first + lane_index() / 8 * 8));
}

template <int TILES>
struct Block {
    const Arguments &op;
    Shared<TILES> &shared;
    const sb_cuda_run run;
    const uint32_t key_head, first_query, count, first_position, warp;

    // Queries past the last repeat it.
    SB_DEVICE uint32_t row_of(uint32_t query) const {
        return run.first_row + (first_query + min(query, count - 1)) / (op.heads / op.key_heads);
    }
    SB_DEVICE uint32_t head_of_query(uint32_t query) const {
        const uint32_t group = op.heads / op.key_heads;
        return key_head * group + (first_query + min(query, count - 1)) % group;
    }
    SB_DEVICE uint32_t position_of(uint32_t query) const {
        return first_position + row_of(query) - run.first_row;
    }

    SB_DEVICE void start_queries() const {
        const uint32_t width = op.latent ? WIDTH + ROTATED : WIDTH, parts = op.latent ? 2 : 1;
        for (uint32_t query = warp; query < 8 * TILES; query += WARPS) {
            const size_t index = size_t(row_of(query)) * op.heads + head_of_query(query);
            for (uint32_t first = lane_index() * 8; first < width; first += 32 * 8)
                start_piece<0>(shared_address(shared.query_codes[query] + first),
                               reinterpret_cast<const uint8_t *>(op.query_codes + index * width + first));
            if (lane_index() < parts)
                shared.query_scales[query][lane_index()] = op.query_scales[index * parts + lane_index()];
        }
    }

    SB_DEVICE const uint8_t *locate(uint32_t block) const {
        return op.latent
                   ? op.cache + size_t(op.pages[op.page_starts[run.first_row] + block]) * SB_LATENT_PAGE_BYTES
                   : cache_block<WIDTH>(op, run.first_row, block, key_head);
    }

    // Gives the bytes of a block's keys, and so of its values.
    SB_DEVICE uint32_t cached_bytes() const {
        return op.narrow ? CODE_BYTES / 2 : CODE_BYTES;
    }

    SB_DEVICE void start_codes(const uint8_t *codes) const {
        if (op.narrow)
            widen_codes<THREADS, CODE_BYTES / 2, 2>(shared.codes, codes, threadIdx.x);
        else
            start_copy<THREADS, CODE_BYTES>(shared.codes, codes, threadIdx.x);
    }

    SB_DEVICE void start_keys(const uint8_t *cached) const {
        if (op.narrow && threadIdx.x == 0) // widening has few loads in flight
            prefetch_to_l2(cached, CODE_BYTES);
        start_codes(cached);
        if (op.latent)
            start_copy<THREADS, sizeof shared.rotated_keys + sizeof shared.scales>(
                reinterpret_cast<uint8_t *>(&shared) + CODE_BYTES, cached + CODE_BYTES, threadIdx.x);
        else
            start_copy<THREADS, 2 * sizeof shared.scales[0]>(reinterpret_cast<uint8_t *>(shared.scales),
                                                             cached + 2 * cached_bytes(), threadIdx.x);
    }

    // A warp multiplies 16 keys by half of the queries.
    template <int PART_WIDTH>
    SB_DEVICE void multiply_keys(const uint8_t *codes, uint32_t first_column,
                                 float (&dots)[TILES / 2][4]) const {
        const uint32_t lane = lane_index();
        const uint8_t *keys =
            codes + (warp % 4 * 2 + lane / 8 % 2) * PART_WIDTH * 16 + lane / 16 * 128 + lane % 8 * 16;
#pragma unroll 4
        for (uint32_t pair = 0; pair < PART_WIDTH / 32; pair++) {
            const uint4 first = load_matrices(keys + pair * 512),
                        second = load_matrices(keys + pair * 512 + 256);
            SB_EACH (tile, TILES / 2) {
                const uint4 b = load_columns(shared.query_codes + (warp / 4 * TILES / 2 + tile) * 8,
                                             first_column + pair * 32);
                mma_16_halves(dots[tile], first, b.x, b.y);
                mma_16_halves(dots[tile], second, b.z, b.w);
            }
        }
    }

    SB_DEVICE void score() const {
        float dots[TILES / 2][4] = {}, rotated[TILES / 2][4] = {};
        multiply_keys<WIDTH>(shared.codes, 0, dots);
        if (op.latent)
            multiply_keys<ROTATED>(shared.rotated_keys, WIDTH, rotated);
        SB_EACH (tile, TILES / 2)
            SB_EACH (i, 4) {
                const uint32_t query = (warp / 4 * TILES / 2 + tile) * 8 + lane_index() % 4 * 2 + i % 2;
                const uint32_t slot = warp % 4 * 16 + i / 2 * 8 + lane_index() / 4;
                float product = dots[tile][i] * shared.scales[0][slot];
                if (op.latent)
                    product = sb_shifted_score(product, shared.query_scales[query][0],
                                               rotated[tile][i] * shared.scales[2][slot],
                                               shared.query_scales[query][1]);
                shared.products[query][slot] = product;
            }
    }

    // The threads share the queries out evenly to weigh them.
    static constexpr int QUERY_LANES = 32 / TILES;

    static SB_DEVICE uint32_t own_query() {
        return threadIdx.x / QUERY_LANES;
    }

    SB_DEVICE void weigh(uint32_t block, uint32_t first_block, uint32_t position, sb_fold &fold) const {
        const uint32_t query = own_query();
        const Visible visible(block, sb_first_key(position, op.window), position);
        const BlockSummary summary =
            weigh_products<QUERY_LANES>([&](uint32_t slot) { return shared.products[query][slot]; },
                                        op.latent ? 1.0f : shared.query_scales[query][0], shared.scales[1],
                                        visible, shared.weights[query]);
        sb_fold_factors factors = {1.0f, 0.0f};
        if (visible.count)
            factors = sb_fold_block(&fold, summary.level, summary.probability_sum, summary.weight_scale);
        if (threadIdx.x % QUERY_LANES)
            return;
        shared.factors[query] = factors;
        if (TILES == FEW && op.splits && query < count)
            Partials<WIDTH>(op, run.first_row, head_of_query(query)).store(block - first_block, summary);
    }

    SB_DEVICE uint32_t dimension_of(int own, int result) const {
        return (warp * OWN_TILES + own) * 16 + result / 2 * 8 + lane_index() / 4;
    }

    // With `op.splits`, each block's sums take the place of the last one's. The keys that are `coming`, if
    // any, arrive
    // once the values are in registers.
    SB_DEVICE void add_values(float (&totals)[TILES][OWN_TILES][4], const uint8_t *coming) const {
        const uint32_t lane = lane_index();
        const uint8_t *values = shared.codes + lane / 16 * WIDTH * 16 + warp * OWN_TILES * 256 +
                                lane % 16 / 8 * 128 + lane % 8 * 16;
        uint4 a[OWN_TILES][4];
        SB_EACH (own, OWN_TILES)
            SB_EACH (step, 4)
                a[own][step] = load_matrices_transposed(values + own * 256 + step * WIDTH * 32);
        __syncthreads();
        if (coming)
            start_keys(coming);
        SB_EACH (tile, TILES) {
            const uint4 b[2] = {load_columns(shared.weights + tile * 8, 0),
                                load_columns(shared.weights + tile * 8, 32)};
            const sb_fold_factors factors[2] = {shared.factors[tile * 8 + lane % 4 * 2],
                                                shared.factors[tile * 8 + lane % 4 * 2 + 1]};
            if (__any_sync(ALL_LANES, factors[0].keep != 1.0f || factors[1].keep != 1.0f))
                SB_EACH (own, OWN_TILES)
                    SB_EACH (i, 4)
                        totals[tile][own][i] = sb_fold_rescale(totals[tile][own][i], factors[i % 2].keep);
            SB_EACH (own, OWN_TILES) {
                float sums[4] = {};
                SB_EACH (half, 2) {
                    mma_16_halves(sums, a[own][2 * half], b[half].x, b[half].y);
                    mma_16_halves(sums, a[own][2 * half + 1], b[half].z, b[half].w);
                }
                SB_EACH (i, 4)
                    totals[tile][own][i] = TILES == FEW && op.splits
                                               ? sums[i]
                                               : sb_fma(sums[i], factors[i % 2].add, totals[tile][own][i]);
            }
        }
    }

    // `target_of` gives a query's floats, in slices of 32 that are `pitch` apart, and `finish` turns a sum
    // into what is stored there.
    template <class Target, class Finish>
    SB_DEVICE void store(const float (&totals)[TILES][OWN_TILES][4], Target target_of, uint32_t pitch,
                         Finish finish) const {
        SB_EACH (tile, TILES)
            SB_EACH (side, 2) {
                const uint32_t query = tile * 8 + lane_index() % 4 * 2 + side;
                float *target = target_of(query);
                SB_EACH (own, OWN_TILES)
                    SB_EACH (half, 2) {
                        const int i = 2 * half + side;
                        if (query < count && (op.splits || dimension_of(own, i) < op.head_width))
                            target[dimension_of(own, i) / 32 * pitch + dimension_of(own, i) % 32] =
                                finish(query, totals[tile][own][i]);
                    }
            }
    }
};

template <int TILES>
__global__ __launch_bounds__(THREADS,
                             TILES == FEW ? 2 : 1) void attend_wide(const __grid_constant__ Arguments op) {
    extern __shared__ __align__(128) uint8_t memory[];
    Shared<TILES> &shared = *reinterpret_cast<Shared<TILES> *>(memory);
    let_next_kernel_start();
    const uint32_t item = (gridDim.x - 1 - blockIdx.x) / op.key_heads; // late runs see most keys, so go first
    const sb_cuda_run run = op.runs[item / op.run_blocks];
    const uint32_t first_query = item % op.run_blocks * 8 * TILES,
                   queries = run.rows * (op.heads / op.key_heads);
    if (first_query >= queries)
        return;
    const Block<TILES> self = {op,
                               shared,
                               run,
                               blockIdx.x % op.key_heads,
                               first_query,
                               min(8U * TILES, queries - first_query),
                               op.positions[run.first_row],
                               warp_index()};
    const uint32_t first_block = sb_first_key(self.position_of(0), op.window) / SB_BLOCK_KEYS;
    const uint32_t last_block = self.position_of(self.count - 1) / SB_BLOCK_KEYS;
    if (first_block + blockIdx.y > last_block)
        return;
    const uint32_t position = self.position_of(self.own_query());
    sb_fold fold = start_fold(op, self.head_of_query(self.own_query()));
    const uint8_t *cached = self.locate(first_block + blockIdx.y);
    wait_for_inputs();
    self.start_queries();
    self.start_keys(cached);

    float totals[TILES][OWN_TILES][4] = {};
#pragma unroll 1
    for (uint32_t block = first_block + blockIdx.y; block <= last_block; block += gridDim.y) {
        const uint8_t *coming = block + gridDim.y <= last_block ? self.locate(block + gridDim.y) : nullptr;
        finish_copies();
        __syncthreads();
        self.score();
        __syncthreads();
        if (!op.latent)
            self.start_codes(cached + self.cached_bytes());
        self.weigh(block, first_block, position, fold);
        finish_copies();
        __syncthreads();
        self.add_values(totals, coming);
        if (TILES == FEW && op.splits)
            self.store(
                totals,
                [&](uint32_t query) {
                    return Partials<WIDTH>(op, run.first_row, self.head_of_query(query))
                        .sum(block - first_block, 0);
                },
                op.split_blocks * 32, [](uint32_t, float sum) { return sum; });
        cached = coming;
    }
    if (op.splits)
        return;
    __syncthreads();
    if (threadIdx.x % self.QUERY_LANES == 0)
        shared.factors[self.own_query()].add = sb_reciprocal(fold.denominator);
    __syncthreads();
    self.store(
        totals,
        [&](uint32_t query) { return head_of(op, op.output, self.row_of(query), self.head_of_query(query)); },
        32, [&](uint32_t query, float sum) { return sb_flush(sum * shared.factors[query].add); });
}

bool holds_many(const sb_cuda_queue *queue) {
    return queue->shared_bytes >= sizeof(Shared<MANY>);
}

template <int TILES, Applies APPLIES>
void launch_tiles(const sb_cuda_queue *queue, const sb_cuda_attention &op, bool latent) {
    const uint32_t longest_run = SB_MIN(op.rows + 1 - op.run_count, uint32_t(SB_RUN_ROWS));
    const uint32_t run_blocks = SB_DIVIDE_UP(longest_run * (op.heads / op.key_heads), 8U * TILES);
    const uint32_t busy = run_blocks * op.key_heads * op.deep_rows;
    const bool splits = op.deep_rows && op.split_blocks && busy <= queue->multiprocessors;
    const uint32_t sharers = splits ? SB_MIN(op.split_blocks, 2 * queue->multiprocessors / busy) : 1;
    launch(queue, listed<attend_wide<TILES>, APPLIES>,
           dim3(op.run_count * run_blocks * op.key_heads, sharers), THREADS, sizeof(Shared<TILES>),
           Arguments{op, latent, splits, run_blocks});
    if (splits)
        sb_cuda_launch_fold(queue, &op);
    else
        sb_cuda_launch_restore(queue, &op);
}

} // namespace

void sb_cuda_launch_wide_attention(const sb_cuda_queue *queue, const sb_cuda_attention *op, bool latent) {
    const bool fills_gpu = op->rows * op->heads >= 8 * MANY * queue->multiprocessors / 2;
    if (holds_many(queue) && fills_gpu && op->rows >= 2 * op->run_count)
        launch_tiles<MANY, holds_many>(queue, *op, latent);
    else
        launch_tiles<FEW, everywhere>(queue, *op, latent);
}
