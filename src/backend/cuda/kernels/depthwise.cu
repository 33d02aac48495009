// Convolves each channel by itself, in f32. A warp takes 128 channels of eight rows, which share each tap's
// weights. Its lanes find the rows under four taps at a time, since that costs more than a product does.
#include "backend/cuda/kernels/rows.cuh"
#include "program/epilogue.h"

namespace {

constexpr uint32_t WARPS = 4, CHANNELS = 32 * 4;
constexpr int ROWS = 8, ROUND = 32 / ROWS;

using Four = float[4];

SB_DEVICE void load_four(const float *place, Four &values) {
    const float4 four = load_as<float4>(place);
    values[0] = four.x, values[1] = four.y, values[2] = four.z, values[3] = four.w;
}

SB_DEVICE const float *row_at(const sb_cuda_rows &rows, uint32_t row) {
    return element_after(rows.first, uint32_t(rows.stride), row);
}

enum class Input { SINGLE, PLAIN, GATED };

// Lane ROWS * t + r finds what lies under tap t of a round, for row r.
template <Input INPUT>
SB_DEVICE void add_taps(const sb_cuda_depthwise &op, sb_tap_origin origin, uint32_t first,
                        Four (&sums)[ROWS]) {
    const uint32_t taps = op.taps.y.taps * op.taps.x.taps;
#pragma unroll 1
    for (uint32_t start = 0; start < taps; start += ROUND) {
        const uint32_t tap = start + lane_index() / ROWS;
        const uint32_t found = tap < taps
                                   ? sb_tap_row(&op.taps, origin, tap / op.taps.x.taps, tap % op.taps.x.taps)
                                   : SB_OUTSIDE;
        const uint32_t inside = __ballot_sync(ALL_LANES, found != SB_OUTSIDE);
        uint32_t own = found == SB_OUTSIDE ? 0 : found;
        if constexpr (INPUT == Input::SINGLE) {
            const float value = *row_at(op.input, own);
            own = sb_bits(op.gate.first ? sb_flush(value * *row_at(op.gate, own)) : value);
        }
#pragma unroll 1
        for (uint32_t k = 0; k < min(taps - start, uint32_t(ROUND)); k++) {
            Four weights, values[ROWS], gates[ROWS];
            load_four(op.weights + (start + k) * sb_depthwise_tap_floats(op.channels) + first, weights);
            SB_EACH (row, ROWS) {
                const uint32_t source = __shfl_sync(ALL_LANES, own, k * ROWS + row);
                if constexpr (INPUT == Input::SINGLE)
                    SB_EACH (i, 4)
                        values[row][i] = sb_from_bits(source);
                else
                    load_four(row_at(op.input, source) + first, values[row]);
                if constexpr (INPUT == Input::GATED)
                    load_four(row_at(op.gate, source) + first, gates[row]);
            }
            SB_EACH (row, ROWS)
                SB_EACH (i, 4) {
                    if constexpr (INPUT == Input::GATED)
                        values[row][i] = sb_flush(values[row][i] * gates[row][i]);
                    if (inside >> k * ROWS & 1 << row)
                        sums[row][i] = sb_fma(values[row][i], weights[i], sums[row][i]);
                }
        }
    }
}

__device__ __attribute__((noinline)) float finish_rarely(float sum, float bias, sb_activation activation) {
    return sb_epilogue(sum, bias, activation, 0.0f);
}

__global__ __launch_bounds__(32 * WARPS,
                             4) void convolve_channels(const __grid_constant__ sb_cuda_depthwise op) {
    let_next_kernel_start();
    const uint32_t first_row = (blockIdx.x * WARPS + threadIdx.x / 32) * ROWS;
    // Lanes past the channels repeat the last four, and store nothing.
    const uint32_t own_first = blockIdx.y * CHANNELS + lane_index() * 4,
                   first = min(own_first, (op.channels - 1) / 4 * 4);
    const sb_tap_origin origin = sb_tap_origin_of(&op.taps, op.positions, op.extents,
                                                  min(first_row + lane_index() % ROWS, op.rows - 1));
    Four biases = {}, sums[ROWS] = {};
    if (op.bias)
        load_four(op.bias + first, biases);
    wait_for_inputs();
    if (op.single)
        add_taps<Input::SINGLE>(op, origin, first, sums);
    else if (op.gate.first)
        add_taps<Input::GATED>(op, origin, first, sums);
    else
        add_taps<Input::PLAIN>(op, origin, first, sums);
    const auto finish = [&](auto epilogue, sb_activation activation) {
        SB_EACH (row, ROWS)
            SB_EACH (i, 4)
                sums[row][i] = epilogue(sums[row][i], biases[i], activation);
    };
    const auto usually = [](float sum, float bias, sb_activation activation) {
        return sb_epilogue(sum, bias, activation, 0.0f);
    };
    // The usual activations need no branch for each value.
    if (op.activation == SB_IDENTITY)
        finish(usually, SB_IDENTITY);
    else if (op.activation == SB_RELU)
        finish(usually, SB_RELU);
    else if (op.activation == SB_SILU)
        finish(usually, SB_SILU);
    else
        finish([](float sum, float bias,
                  sb_activation activation) { return finish_rarely(sum, bias, activation); },
               op.activation);
    SB_EACH (row, ROWS)
        if (first_row + row < op.rows)
            store_columns(op.output.first + (first_row + row) * op.output.stride, own_first, op.channels,
                          sums[row]);
}

} // namespace

void sb_cuda_launch_depthwise(const sb_cuda_queue *queue, const sb_cuda_depthwise *op) {
    launch(queue, listed<convolve_channels>,
           dim3(SB_DIVIDE_UP(op->rows, WARPS * ROWS), SB_DIVIDE_UP(op->channels, CHANNELS)), 32 * WARPS, 0,
           *op);
}
