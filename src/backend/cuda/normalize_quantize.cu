// A norm op and the quantizing of its result, in one pass. A block holds the whole row in registers.
#include "backend/cuda/operand.cuh"
#include "backend/cuda/rows.cuh"

namespace {

constexpr int PASSES = SB_CUDA_MOST_JOINED_COLUMNS / SB_NORM_LANES;

struct Arguments {
    sb_cuda_normalize norm;
    sb_cuda_quantize quantize;
};

// A thread has the columns of its four lanes in a row sum, with zeros past the width.
struct Row {
    uint32_t width;
    float values[PASSES][4];

    static SB_DEVICE uint32_t first_column(int pass) {
        return pass * SB_NORM_LANES + threadIdx.x * 4;
    }

    SB_DEVICE Row(const float *row, uint32_t width) : width(width) {
        SB_EACH (pass, PASSES)
            load_columns(row, first_column(pass), width, values[pass]);
    }

    template <class Change>
    SB_DEVICE void apply(Change change) {
        SB_EACH (pass, PASSES)
            SB_EACH (i, 4)
                values[pass][i] = first_column(pass) + i < width ? change(values[pass][i], pass, i) : 0.0f;
    }

    // Each thread reads back only its own columns of `copy`.
    template <class Add>
    SB_DEVICE float sum(float *copy, float4 *exchange, Add add) const {
        store(copy, SB_CUDA_MOST_JOINED_COLUMNS);
        return row_sum(copy, width, exchange, add);
    }

    SB_DEVICE void normalize(const sb_cuda_norm &norm, float *copy, float4 (&exchange)[2][ROW_THREADS]) {
        if (norm.kind == SB_NORM_NONE)
            return;
        if (norm.kind == SB_NORM_LAYER) {
            const float mean =
                sb_mean(sum(copy, exchange[0], [](float lane, float x) { return lane + x; }), width);
            apply([&](float x, int, int) { return sb_flush(x - mean); });
        }
        const float squares = sum(copy, exchange[1], [](float lane, float x) { return sb_fma(x, x, lane); });
        const float factor = sb_norm_factor(squares, width, norm.epsilon);
        const Row weights(norm.weight, width), biases(norm.bias, width);
        apply([&](float x, int pass, int i) {
            return sb_normalize(x, factor, weights.values[pass][i], biases.values[pass][i]);
        });
    }

    SB_DEVICE void store(float *row, uint32_t count) const {
        SB_EACH (pass, PASSES)
            store_columns(row, first_column(pass), count, values[pass]);
    }
};

__global__ __launch_bounds__(ROW_THREADS,
                             3) void normalize_and_quantize(const __grid_constant__ Arguments both) {
    __shared__ float4 exchanges[2][2][ROW_THREADS];
    __shared__ __align__(16) float copy[SB_CUDA_MOST_JOINED_COLUMNS];
    let_next_kernel_start();
    const sb_cuda_normalize &op = both.norm;
    const uint32_t index = blockIdx.x;
    wait_for_inputs();
    Row row(op.input.first + index * op.input.stride, op.width);
    const Row residuals(op.residual.first ? op.residual.first + index * op.residual.stride : nullptr,
                        op.width);
    row.normalize(op.norm, copy, exchanges[0]);
    row.apply([&](float x, int pass, int i) { return sb_flush(x + residuals.values[pass][i]); });
    row.store(op.output.first + index * op.output.stride, op.width);
    row.normalize(both.quantize.norm, copy, exchanges[1]);
    row.store(copy, SB_CUDA_MOST_JOINED_COLUMNS);
    __syncthreads();
#pragma unroll 1
    for (uint32_t start = 0; start < op.width; start += ROW_BLOCK_COLUMNS) {
        const uint32_t first = start + threadIdx.x * 8;
        float values[8], column_scales[8];
        load_columns(both.quantize.column_scales, first, op.width, column_scales);
        load_columns(copy, first, SB_CUDA_MOST_JOINED_COLUMNS, values);
        encode_columns<false>(both.quantize, index, first, column_scales, values);
    }
}

} // namespace

void sb_cuda_launch_normalize_and_quantize(const sb_cuda_queue *queue, const sb_cuda_normalize *norm,
                                           const sb_cuda_quantize *quantize) {
    launch(queue, normalize_and_quantize, dim3(norm->rows), ROW_THREADS, 0, Arguments{*norm, *quantize});
}
