// Folds, in their order, the blocks of keys that decoding computed side by side. The sums wait in registers,
// so that a thread block is small enough to start beside those that compute them.
#include "backend/cuda/kernels/attention/heads.cuh"

namespace {

constexpr int FOLD_WARPS = 4;
constexpr int GROUP = 32;                         // one vote tells whether any of so many blocks rescales
constexpr int GROUPS = 2, SHARE = GROUPS * GROUP; // of a warp, in each round

// Returns the highest of this lane's level and those of the lanes below it.
SB_DEVICE float running_maximum(float level) {
    SB_EACH (i, 5)
        level = fmaxf(level, __shfl_up_sync(ALL_LANES, level, 1 << i));
    return level;
}

struct alignas(16) Factors {
    float keeps[SHARE], adds[SHARE], masses[SHARE]; // the last are added to the denominator
};

// A warp's blocks of one round. A lane has one dimension of each, and the summary of one in each group. Zeros
// stand in for those from `count` on.
template <int WIDTH>
struct Share {
    float sums[GROUPS][GROUP];
    BlockSummary summaries[GROUPS];
    uint32_t rescaling; // a bit for each group

    SB_DEVICE void load_summaries(const Partials<WIDTH> &partials, uint32_t first, uint32_t count) {
        SB_EACH (group, GROUPS) {
            const uint32_t block = first + group * GROUP + lane_index();
            const float4 own =
                block < count ? *partials.summary(block) : make_float4(-SB_LEVEL_LIMIT, 0, 0, 0);
            summaries[group] = {own.x, own.y, own.z};
        }
    }

    SB_DEVICE void load_sums(const Partials<WIDTH> &partials, uint32_t first, uint32_t count) {
        const float *own = partials.sum(first, blockIdx.x * 32 + lane_index());
        const int left = int(count - first);
        if (left >= SHARE) { // the other warps wait for these instructions, so they should be few
            SB_EACH (i, SHARE)
                sums[i / GROUP][i % GROUP] = own[i * 32];
            return;
        }
        SB_EACH (group, GROUPS)
            if (group * GROUP < left)
                SB_EACH (i, GROUP)
                    sums[group][i] = group * GROUP + i < left ? own[(group * GROUP + i) * 32] : 0.0f;
    }

    SB_DEVICE float highest_level() const {
        float level = -SB_LEVEL_LIMIT;
        SB_EACH (group, GROUPS)
            level = fmaxf(level, summaries[group].level);
        return warp_maximum(level);
    }

    // `level` is that of all earlier blocks.
    SB_DEVICE void find_factors(float level, Factors &found) {
        rescaling = 0;
        SB_EACH (group, GROUPS) {
            const BlockSummary own = summaries[group];
            const float highest = running_maximum(own.level), below = __shfl_up_sync(ALL_LANES, highest, 1);
            sb_fold fold = {lane_index() ? fmaxf(level, below) : level, 0.0f};
            const sb_fold_factors factors =
                sb_fold_block(&fold, own.level, own.probability_sum, own.weight_scale);
            const uint32_t at = group * GROUP + lane_index();
            found.keeps[at] = factors.keep, found.adds[at] = factors.add, found.masses[at] = fold.denominator;
            rescaling |= __any_sync(ALL_LANES, factors.keep != 1.0f) ? 1 << group : 0;
            level = fmaxf(level, __shfl_sync(ALL_LANES, highest, 31));
        }
    }

    SB_DEVICE float add_to(float sum, const Factors &factors, uint32_t count) const {
        SB_EACH (group, GROUPS) {
            const auto take = [&](bool rescales) {
                SB_EACH (i, GROUP) {
                    if (rescales)
                        sum = sb_fold_rescale(sum, factors.keeps[group * GROUP + i]);
                    sum = sb_fma(sums[group][i], factors.adds[group * GROUP + i], sum);
                }
            };
            if (group * GROUP < count)
                rescaling >> group & 1 ? take(true) : take(false);
        }
        return sum;
    }
};

// Both of sb_fold_block's products are exact, so either may be the fused one.
SB_DEVICE float add_masses(float denominator, const Factors &factors, uint32_t count) {
    SB_EACH (group, GROUPS)
        if (group * GROUP < count)
            SB_EACH (i, GROUP)
                denominator =
                    sb_fma(denominator, factors.keeps[group * GROUP + i], factors.masses[group * GROUP + i]);
    return denominator;
}

// A thread block folds 32 dimensions of a head. Its warps find the blocks' factors side by side. Then they
// take turns at a chain of one addition for each block, while the next in line does the same for the
// denominator.
template <int WIDTH>
__global__ __launch_bounds__(FOLD_WARPS * 32,
                             4) void fold_blocks(const __grid_constant__ sb_cuda_attention op) {
    __shared__ Factors factors[FOLD_WARPS];
    __shared__ float levels[FOLD_WARPS], sums[32], denominators[32];
    let_next_kernel_start();
    const uint32_t head = blockIdx.y, row = blockIdx.z;
    const uint32_t position =
        op.chosen_groups ? sb_chosen_keys(op.positions[row], op.chosen_groups) - 1 : op.positions[row];
    const uint32_t blocks = position / SB_BLOCK_KEYS + 1 - sb_first_key(position, op.window) / SB_BLOCK_KEYS;
    const uint32_t warps = blockDim.x / 32, warp = warp_index(), lane = lane_index();
    const Partials<WIDTH> partials(op, row, head);
    const sb_fold start = start_fold(op, head);
    float level = start.level;
    if (warp == 0)
        sums[lane] = 0, denominators[lane] = start.denominator;
    Share<WIDTH> share;
    wait_for_inputs();
    share.load_summaries(partials, warp * SHARE, blocks);
    share.load_sums(partials, warp * SHARE, blocks);
#pragma unroll 1
    for (uint32_t round = 0; round < blocks; round += warps * SHARE) {
        const float highest = share.highest_level();
        if (lane == 0)
            levels[warp] = highest;
        __syncthreads();
        float before = level;
        SB_EACH (other, FOLD_WARPS) {
            level = other < warps ? fmaxf(level, levels[other]) : level;
            before = other < warp ? level : before;
        }
        share.find_factors(before, factors[warp]);
        const uint32_t coming = round + (warps + warp) * SHARE;
        share.load_summaries(partials, coming, blocks);
        __syncthreads();
#pragma unroll 1
        for (uint32_t turn = 0, first = round; turn < warps && first < blocks; turn++, first += SHARE) {
            if (warp == turn)
                sums[lane] = share.add_to(sums[lane], factors[turn], blocks - first);
            if (warp == (turn + 1 < warps ? turn + 1 : 0))
                denominators[lane] = add_masses(denominators[lane], factors[turn], blocks - first);
            __syncthreads();
            if (warp == turn)
                share.load_sums(partials, coming, blocks);
        }
    }
    if (warp)
        return;
    const float plain = sb_flush(sums[lane] * sb_reciprocal(denominators[lane]));
    const float result = op.narrow ? restore_result(op, plain) : plain;
    if (blockIdx.x * 32 + lane < op.head_width)
        head_of(op, op.output, row, head)[blockIdx.x * 32 + lane] = result;
}

} // namespace

void sb_cuda_launch_fold(const sb_cuda_queue *queue, const sb_cuda_attention *op) {
    const uint32_t warps = SB_MIN(SB_DIVIDE_UP(op->split_blocks, uint32_t(SHARE)), uint32_t(FOLD_WARPS));
    const auto launch_width = [&](auto width) {
        launch(queue, listed<fold_blocks<width.value>>, dim3(width.value / 32, op->heads, op->rows),
               warps * 32, 0, *op);
    };
    if (op->head_width > SB_MAX_HEAD_WIDTH)
        launch_width(std::integral_constant<int, SB_MAX_PLAIN_HEAD_WIDTH>());
    else
        with_head_width(*op, launch_width);
}
