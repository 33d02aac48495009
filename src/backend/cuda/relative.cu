// Relative scores. A thread block takes one head of a run's rows and 64 keys, and a thread 4 rows and 4 keys.
#include "backend/cuda/primitives.cuh"

namespace {

constexpr uint32_t SIDE = SB_RUN_ROWS, EACH = 4, ACROSS = SIDE / EACH, THREADS = ACROSS * ACROSS;
constexpr uint32_t DISTANCES = 2 * SIDE - 1, DEPTH = 32; // the columns in shared memory at a time
static_assert(SIDE == SB_BLOCK_KEYS, "a head's scores are padded to whole blocks");

__global__ __launch_bounds__(THREADS) void relate(const __grid_constant__ sb_cuda_relative op) {
    __shared__ float queries[SIDE][DEPTH + 1], entries[DISTANCES][DEPTH + 1];
    let_next_kernel_start();
    const sb_cuda_run run = op.runs[blockIdx.x];
    const uint32_t first_key = blockIdx.y * SIDE, head = blockIdx.z;
    const uint32_t row = threadIdx.x / ACROSS * EACH, key = threadIdx.x % ACROSS * EACH;
    // The table's row for the block's last query and first key. Those beyond its ends give no key's score.
    const int first_entry = int(op.reach + first_key) - int(op.positions[run.first_row] + SIDE);
    wait_for_inputs();

    float sums[EACH][EACH] = {};
    for (uint32_t start = 0; start < op.head_width && first_key <= run.last_position; start += DEPTH) {
        const uint32_t depth = min(DEPTH, op.head_width - start), own = lane_index();
        const uint32_t column = head * op.head_width + start + min(own, depth - 1);
        for (uint32_t i = threadIdx.x / 32; i < SIDE; i += THREADS / 32) {
            const float query =
                op.queries.first[(run.first_row + min(i, run.rows - 1)) * op.queries.stride + column];
            queries[i][own] = sb_flush(query + op.shift[column]);
        }
        for (uint32_t i = threadIdx.x / 32; i < DISTANCES; i += THREADS / 32) {
            const uint32_t entry = min(uint32_t(max(first_entry + int(i), 0)), 2 * op.reach - 2);
            entries[i][own] = op.table.first[entry * op.table.stride + column];
        }
        __syncthreads();
        for (uint32_t k = 0; k < depth; k++)
            SB_EACH (i, int(EACH))
                SB_EACH (j, int(EACH))
                    sums[i][j] =
                        sb_fma(queries[row + i][k], entries[SIDE - 1 + key - row + j - i][k], sums[i][j]);
        __syncthreads();
    }
    SB_EACH (i, int(EACH))
        SB_EACH (j, int(EACH))
            if (row + i < run.rows)
                op.output.first[(run.first_row + row + i) * op.output.stride + head * op.keys + first_key +
                                key + j] =
                    first_key + key + j <= run.last_position ? sb_flush(sums[i][j]) : 0.0f;
}

} // namespace

void sb_cuda_launch_relative(const sb_cuda_queue *queue, const sb_cuda_relative *op) {
    launch(queue, relate, dim3(op->run_count, op->keys / SIDE, op->heads), THREADS, 0, *op);
}
