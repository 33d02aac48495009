// Relative scores. A thread block takes one head of a run's rows and 64 keys.
#include "backend/cuda/kernels/primitives.cuh"

namespace {

constexpr uint32_t SIDE = SB_RUN_ROWS, EACH = 8, ACROSS = SIDE / EACH, THREADS = ACROSS * ACROSS;
constexpr uint32_t DISTANCES = 2 * SIDE; // the last is never used
constexpr uint32_t DEPTH = 32;           // the columns in shared memory at a time
static_assert(SIDE == SB_BLOCK_KEYS, "a head's scores are padded to whole blocks");

using Columns = float[DEPTH + 4];

// Brings `depth` columns from `first_column` on to shared memory, in pieces of so many floats, with zeros
// after them. `first_entry` is the table's row for the block's last query and first key. No score uses rows
// beyond the table's ends.
template <uint32_t PIECE>
SB_DEVICE void fetch(const sb_cuda_relative &op, sb_cuda_run run, int first_entry, uint32_t first_column,
                     uint32_t depth, Columns *queries, Columns *entries) {
    constexpr uint32_t LANES = DEPTH / PIECE, AT_ONCE = THREADS / LANES;
    const uint32_t own = threadIdx.x % LANES * PIECE, column = first_column + min(own, depth - PIECE);
    const auto copy = [&](float *target, const sb_cuda_rows &rows, uint32_t source) {
        const float *from = element_after(rows.first + column, uint32_t(rows.stride), source);
        start_piece_or_zeros<4 * PIECE>(shared_address(target + own), reinterpret_cast<const uint8_t *>(from),
                                        own < depth);
    };
    const uint32_t first = threadIdx.x / LANES;
#pragma unroll 8
    for (uint32_t i = 0; i < SIDE; i += AT_ONCE)
        copy(queries[first + i], op.queries, run.first_row + min(first + i, run.rows - 1));
#pragma unroll 8
    for (uint32_t i = 0; i < DISTANCES; i += AT_ONCE)
        copy(entries[first + i], op.table,
             min(uint32_t(max(first_entry + int(first + i), 0)), 2 * op.reach - 2));
    struct alignas(4 * PIECE) Floats {
        float values[PIECE];
    };
    const Floats shifts = own < depth ? load_as<Floats>(op.shift + column) : Floats();
    finish_copies();
#pragma unroll 8
    for (uint32_t i = 0; i < SIDE; i += AT_ONCE) {
        Floats piece = load_as<Floats>(queries[first + i] + own);
        SB_EACH (k, int(PIECE))
            piece.values[k] = sb_flush(piece.values[k] + shifts.values[k]);
        store_as(queries[first + i] + own, piece);
    }
}

// A thread has every eighth row and key, whose 64 pairs lie at only 15 distances.
__global__ __launch_bounds__(THREADS, 6) void relate(const __grid_constant__ sb_cuda_relative op) {
    __shared__ __align__(16) Columns queries[SIDE], entries[DISTANCES];
    let_next_kernel_start();
    const sb_cuda_run run = op.runs[blockIdx.x];
    const uint32_t first_key = blockIdx.y * SIDE, head = blockIdx.z;
    const uint32_t row = threadIdx.x / ACROSS, key = threadIdx.x % ACROSS;
    const int first_entry = int(op.reach + first_key) - int(op.positions[run.first_row] + SIDE);
    wait_for_inputs();

    float sums[EACH][EACH] = {};
    for (uint32_t start = 0; start < op.head_width && first_key <= run.last_position; start += DEPTH) {
        const uint32_t depth = min(DEPTH, op.head_width - start), column = head * op.head_width + start;
        if (op.head_width % 4)
            fetch<1>(op, run, first_entry, column, depth, queries, entries);
        else
            fetch<4>(op, run, first_entry, column, depth, queries, entries);
        __syncthreads();
#pragma unroll 1
        for (uint32_t k = 0; k < depth; k += 4) {
            float4 own_queries[EACH];
            SB_EACH (i, int(EACH))
                own_queries[i] = load_as<float4>(&queries[row + i * ACROSS][k]);
            SB_EACH (distance, int(2 * EACH - 1)) {
                const float4 entry = load_as<float4>(&entries[ACROSS - 1 + key - row + distance * ACROSS][k]);
                SB_EACH (i, int(EACH)) {
                    const int j = i + distance - int(EACH - 1);
                    const float4 query = own_queries[i];
                    if (j >= 0 && j < int(EACH))
                        sums[i][j] =
                            sb_fma(query.w, entry.w,
                                   sb_fma(query.z, entry.z,
                                          sb_fma(query.y, entry.y, sb_fma(query.x, entry.x, sums[i][j]))));
                }
            }
        }
        __syncthreads();
    }
    SB_EACH (i, int(EACH))
        SB_EACH (j, int(EACH))
            if (row + i * ACROSS < run.rows)
                op.output.first[(run.first_row + row + i * ACROSS) * op.output.stride + head * op.keys +
                                first_key + key + j * ACROSS] =
                    first_key + key + j * ACROSS <= run.last_position ? sb_flush(sums[i][j]) : 0.0f;
}

// A thread block takes the same part of the scores, and a warp half of a row of it at a time.
__global__ __launch_bounds__(THREADS) void look_up_biases(const __grid_constant__ sb_cuda_relative op) {
    let_next_kernel_start();
    const sb_cuda_run run = op.runs[blockIdx.x];
    const uint32_t key = blockIdx.y * SIDE + threadIdx.x % SIDE, head = blockIdx.z;
    const uint32_t first_entry = head * (2 * op.reach - 1) + op.reach - 1 + key - op.positions[run.first_row];
    wait_for_inputs();
    for (uint32_t row = threadIdx.x / SIDE; row < run.rows; row += THREADS / SIDE)
        op.output.first[size_t(run.first_row + row) * op.output.stride + head * op.keys + key] =
            key <= run.last_position ? op.biases[first_entry - row] : 0.0f;
}

} // namespace

void sb_cuda_launch_relative(const sb_cuda_queue *queue, const sb_cuda_relative *op) {
    const dim3 grid(op->run_count, op->keys / SIDE, op->heads);
    if (op->biases)
        launch(queue, listed<look_up_biases>, grid, THREADS, 0, *op);
    else
        launch(queue, listed<relate>, grid, THREADS, 0, *op);
}
