// Choosing experts, ordering the choices by expert for the matmul, and mixing the results.
#include "backend/cuda/kernels/quantize.cuh"

namespace {

constexpr uint32_t WARPS = 32, THREADS = WARPS * 32, SCORES_EACH = SB_MAX_EXPERTS / 32;
constexpr uint32_t ORDERING_BLOCKS = 16;
static_assert(SB_MAX_CHOICES <= 32 && SB_MAX_EXPERTS <= THREADS,
              "a lane for each choice, a thread for each expert");

// Sets the ranks outside the best groups to minus infinity. Lane g holds the rank of group g.
template <int COUNT>
SB_DEVICE void keep_best_groups(const sb_cuda_route &op, float (&ranks)[COUNT]) {
    const uint32_t lane = lane_index(), size = op.experts / op.groups;
    float own = 0;
    for (uint32_t group = 0; group < op.groups; group++) {
        float best = -SB_INFINITY, second = -SB_INFINITY;
        SB_EACH (i, COUNT) {
            const float rank = i * 32 + lane - group * size < size ? ranks[i] : -SB_INFINITY;
            second = fmaxf(second, fminf(best, rank));
            best = fmaxf(best, rank);
        }
        const float top = warp_maximum(best);
        const uint32_t holder = __reduce_min_sync(ALL_LANES, best == top ? lane : 32U);
        const float next = warp_maximum(lane == holder ? second : best);
        if (lane == group)
            own = op.sigmoid ? top + next : top;
    }
    uint32_t place = 0;
    for (uint32_t group = 0; group < op.groups; group++) {
        const float other = __shfl_sync(ALL_LANES, own, group);
        place += other > own || (other == own && group < lane);
    }
    const uint32_t kept = __ballot_sync(ALL_LANES, place < op.kept_groups);
    SB_EACH (i, COUNT)
        ranks[i] = kept >> min((i * 32 + lane) / size, 31U) & 1 ? ranks[i] : -SB_INFINITY;
}

// Gives the weight of the lane's choice.
SB_DEVICE float weigh_choice(const sb_cuda_route &op, const float *scores, uint32_t expert, float rank) {
    static_assert(SB_ROUTE_LANES == 32, "a lane adds every 32nd mass");
    const float best = __shfl_sync(ALL_LANES, rank, 0), scale = op.scales ? op.scales[expert] : 1.0f;
    const float mass = op.sigmoid ? sb_sigmoid_mass(scores[expert]) : sb_expert_mass(rank, best);
    if (op.sigmoid && op.unnormalized)
        return sb_flush(mass * scale);
    float total = 0;
    if (op.unnormalized) {
        for (uint32_t other = lane_index(); other < op.experts; other += 32)
            total += sb_expert_mass(scores[other], best);
        total = group_sum<32>(total);
    } else {
        for (uint32_t choice = 0; choice < op.choices; choice++)
            total += __shfl_sync(ALL_LANES, mass, choice);
    }
    return sb_flush(sb_expert_share(mass, total) * scale);
}

struct Choice {
    uint32_t expert;
    float weight;
};

// Gives the first highest of a lane's scores as the weight. A tree is sooner done than a chain.
template <int COUNT>
SB_DEVICE Choice best_of(const float *scores, uint32_t expert) {
    if constexpr (COUNT == 1) {
        return {expert, scores[0]};
    } else {
        const Choice low = best_of<COUNT / 2>(scores, expert),
                     high = best_of<COUNT / 2>(scores + COUNT / 2, expert + COUNT / 2 * 32);
        return {high.weight > low.weight ? high.expert : low.expert, fmaxf(low.weight, high.weight)};
    }
}

// A warp routes a row. A lane holds every 32nd of up to COUNT * 32 scores, and ends with one choice.
// `announce` gets its expert before the weight is known.
template <int COUNT, class Announce>
SB_DEVICE Choice choose(const sb_cuda_route &op, uint32_t row, Announce announce) {
    const uint32_t lane = lane_index();
    const float *stored = op.scores.first + row * op.scores.stride;
    float scores[COUNT];
    bool finite = true;
    SB_EACH (i, COUNT)
        scores[i] = i * 32 + lane < op.experts ? stored[i * 32 + lane] : -SB_INFINITY;
    SB_EACH (i, COUNT) {
        const bool live = i * 32 + lane < op.experts;
        if (op.sigmoid && live)
            scores[i] = sb_biased_mass(scores[i], op.bias ? op.bias[i * 32 + lane] : 0.0f);
        finite &= !live || sb_is_finite(scores[i]);
    }
    finite = __all_sync(ALL_LANES, finite);
    if (op.groups && finite)
        keep_best_groups(op, scores);
    uint32_t own_expert = lane;
    float own_score = 0;
    for (uint32_t choice = 0; finite && choice < op.choices; choice++) {
        const Choice own = best_of<COUNT>(scores, lane);
        const float best = warp_maximum(own.weight);
        const uint32_t expert =
            __reduce_min_sync(ALL_LANES, own.weight == best ? own.expert : SB_MAX_EXPERTS);
        SB_EACH (i, COUNT)
            scores[i] = i * 32 + lane == expert ? -SB_INFINITY : scores[i];
        if (lane == choice)
            own_expert = expert, own_score = best;
    }
    announce(own_expert);
    const float weight = weigh_choice(op, stored, min(own_expert, op.experts - 1), own_score);
    return {own_expert, finite ? weight : SB_NAN};
}

template <class Announce>
SB_DEVICE void route_row(const sb_cuda_route &op, uint32_t row, bool stores, Announce announce) {
    const Choice own = op.experts <= 128   ? choose<4>(op, row, announce)
                       : op.experts <= 256 ? choose<8>(op, row, announce)
                                           : choose<SCORES_EACH>(op, row, announce);
    if (stores && lane_index() < op.choices) {
        row_of(op.routes, row)[lane_index()] = float(own.expert);
        row_of(op.routes, row)[op.choices + lane_index()] = own.weight;
    }
}

SB_DEVICE void choose(const sb_cuda_route &op) {
    const uint32_t row = blockIdx.x * blockDim.x / 32 + warp_index();
    if (row >= op.rows)
        return;
    if (op.scores.first) {
        route_row(op, row, true, [](uint32_t) {});
        return;
    }
    float *routes = op.routes.first + row * op.routes.stride;
    for (uint32_t expert = lane_index(); expert < op.experts; expert += 32)
        routes[expert] = float(expert), routes[op.experts + expert] = 1.0f;
}

__global__ __launch_bounds__(THREADS) void choose_experts(const __grid_constant__ sb_cuda_route op) {
    let_next_kernel_start();
    wait_for_inputs();
    choose(op);
}

// Every block counts all choices, and orders those of its own share of the experts. Atomics decide the order
// of an expert's slots, on which no result depends.
template <bool CHOOSES>
__global__ __launch_bounds__(THREADS) void order_choices(const __grid_constant__ sb_cuda_route op) {
    constexpr uint32_t BLOCKS = CHOOSES ? 1 : ORDERING_BLOCKS;
    __shared__ uint32_t counts[SB_MAX_EXPERTS], next_slot, next_task;
    let_next_kernel_start();
    const sb_cuda_order &order = op.order;
    const uint32_t share = SB_DIVIDE_UP(op.experts, BLOCKS), first_own = blockIdx.x * share;
    if (threadIdx.x == 0)
        next_slot = next_task = 0;
    for (uint32_t expert = threadIdx.x; expert < op.experts; expert += blockDim.x)
        counts[expert] = 0;
    wait_for_inputs();
    if constexpr (CHOOSES)
        choose(op);
    __syncthreads();
    const auto expert_of = [&](uint32_t choice) {
        return uint32_t(op.routes.first[choice / op.choices * op.routes.stride + choice % op.choices]);
    };
#pragma unroll 4
    for (uint32_t choice = threadIdx.x; choice < op.rows * op.choices; choice += blockDim.x)
        atomicAdd(&counts[expert_of(choice)], 1);
    __syncthreads();
    const auto take_slots = [&](uint32_t count) {
        return atomicAdd(&next_slot, SB_ROUND_UP(count, SB_TILE_TOKENS));
    };
    const auto take_tasks = [&](uint32_t count) {
        return atomicAdd(&next_task, SB_DIVIDE_UP(count, order.task_tokens));
    };
    if constexpr (BLOCKS > 1) {
        if (threadIdx.x < min(first_own, op.experts))
            take_slots(counts[threadIdx.x]), take_tasks(counts[threadIdx.x]);
        __syncthreads();
    }
    for (uint32_t expert = first_own + threadIdx.x; expert < min(first_own + share, op.experts);
         expert += blockDim.x) {
        const uint32_t count = counts[expert];
        if (!count)
            continue;
        const uint32_t first = counts[expert] = take_slots(count);
        sb_cuda_task *task = order.tasks + take_tasks(count);
        for (uint32_t done = 0; done < count; done += order.task_tokens)
            *task++ = {expert, first + done, min(order.task_tokens, count - done)};
    }
    __syncthreads();
    if (threadIdx.x == 0 && blockIdx.x == BLOCKS - 1)
        *order.task_count = next_task;
#pragma unroll 4
    for (uint32_t choice = threadIdx.x; choice < op.rows * op.choices; choice += blockDim.x) {
        const uint32_t expert = expert_of(choice);
        if (expert - first_own >= share)
            continue;
        const uint32_t slot = atomicAdd(&counts[expert], 1);
        order.slots[choice] = slot;
        order.choices[slot] = choice;
    }
}

struct RouteAndQuantize : sb_cuda_route {
    sb_cuda_quantize quantize;
};

// A block quantizes the row of one choice. With a tile of rows at most, it is sooner done routing them all,
// with a further warp for each, than waiting for another kernel. An expert has one task, in the order of
// their numbers.
__global__ __launch_bounds__(ROW_THREADS + SB_TILE_TOKENS * 32,
                             2) void route_and_quantize(const __grid_constant__ RouteAndQuantize op) {
    __shared__ uint32_t rows_of[SB_MAX_EXPERTS], chosen[SB_MAX_EXPERTS / 32], own_expert;
    let_next_kernel_start();
    for (uint32_t expert = threadIdx.x; expert < op.experts; expert += blockDim.x)
        rows_of[expert] = 0;
    if (threadIdx.x < SB_MAX_EXPERTS / 32)
        chosen[threadIdx.x] = 0;
    const uint32_t choice = blockIdx.x, row = choice / op.choices, warp = warp_index(), lane = lane_index();
    __syncthreads();
    if (warp >= ROW_THREADS / 32) {
        const uint32_t routed = warp - ROW_THREADS / 32;
        const bool has_own = routed == row && lane == choice % op.choices;
        wait_for_inputs();
        route_row(op, routed, choice == 0 && blockIdx.y == 0, [&](uint32_t expert) {
            if (lane < op.choices) {
                atomicOr(&rows_of[expert], 1U << routed);
                atomicOr(&chosen[expert / 32], 1U << expert % 32);
            }
            if (has_own)
                own_expert = expert;
            __syncwarp();
            meet_all();
        });
        return;
    }
    RowQuantizer quantizer(op.quantize, choice);
    wait_for_inputs();
    quantizer.load();
    quantizer.gate_or_normalize();
    meet_all();
    const uint32_t expert = own_expert, word = lane < SB_MAX_EXPERTS / 32 ? chosen[lane] : 0;
    const uint32_t lower =
        lane < expert / 32 ? word : (lane == expert / 32 ? word & ((1U << expert % 32) - 1) : 0);
    const uint32_t counts = __reduce_add_sync(ALL_LANES, __popc(lower) | __popc(word) << 16),
                   task = counts & 0xffff;
    const uint32_t rank = __popc(rows_of[expert] & ((1U << row) - 1)), slot = task * SB_TILE_TOKENS + rank;
    if (threadIdx.x == 0 && blockIdx.y == 0) {
        op.order.slots[choice] = slot;
        op.order.choices[slot] = choice;
        if (!rank)
            op.order.tasks[task] = {expert, slot, uint32_t(__popc(rows_of[expert]))};
        if (!choice)
            *op.order.task_count = counts >> 16;
    }
    quantizer.encode<false>(slot);
}

__global__ void mix_rows(const __grid_constant__ sb_cuda_mix op) {
    let_next_kernel_start();
    const uint32_t row = blockIdx.x, column = blockIdx.y * blockDim.x + threadIdx.x;
    wait_for_inputs();
    if (column >= op.width)
        return;
    const float *weights = op.routes.first + row * op.routes.stride + op.choices;
    const float *values = op.input.first + size_t(row) * op.choices * op.input.stride + column;
    const float residual = op.residual.first ? op.residual.first[row * op.residual.stride + column] : 0.0f;
    float sum = 0;
#pragma unroll 8
    for (uint32_t choice = 0; choice < op.choices; choice++)
        sum = sb_fma(values[choice * op.input.stride], weights[choice], sum);
    op.output.first[row * op.output.stride + column] = sb_flush(sb_flush(sum) + residual);
}

} // namespace

void sb_cuda_launch_route(const sb_cuda_queue *queue, const sb_cuda_route *op) {
    if (op->rows <= WARPS) {
        launch(queue, listed<order_choices<true>>, Grid(1, op->rows), SB_MAX(op->rows, 4U) * 32, 0, *op);
        return;
    }
    launch(queue, listed<choose_experts>, dim3(SB_DIVIDE_UP(op->rows, 4U)), 4 * 32, 0, *op);
    launch(queue, listed<order_choices<false>>,
           Grid(ORDERING_BLOCKS, ORDERING_BLOCKS * SB_DIVIDE_UP(op->rows * op->choices, THREADS)), THREADS, 0,
           *op);
}

bool sb_cuda_launch_route_and_quantize(const sb_cuda_queue *queue, const sb_cuda_route *op,
                                       const sb_cuda_quantize *quantize) {
    if (op->rows > SB_TILE_TOKENS || !op->scores.first)
        return false;
    const dim3 blocks(quantize->rows, SB_DIVIDE_UP(quantize->width, ROW_BLOCK_COLUMNS));
    launch(queue, listed<route_and_quantize>, Grid(blocks, blocks.x * blocks.y * op->rows),
           ROW_THREADS + op->rows * 32, 0, RouteAndQuantize{*op, *quantize});
    return true;
}

void sb_cuda_launch_mix(const sb_cuda_queue *queue, const sb_cuda_mix *op) {
    launch(queue, listed<mix_rows>, dim3(op->rows, SB_DIVIDE_UP(op->width, 256U)), 256, 0, *op);
}
