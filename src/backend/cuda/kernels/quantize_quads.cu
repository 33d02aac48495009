// The row kernels for steps with very many rows, which need more loads in flight and fewer instructions than
// those of quantize.cu and normalize.cu. Widths are multiples of 4.
#include "backend/cuda/kernels/matmul/quad_span.cuh"
#include "num/norm.h"

namespace {

constexpr uint32_t WARPS = 4, THREADS = WARPS * 32;

// Gives zeros past the width, and for a null row.
SB_DEVICE float4 load_four(const float *row, uint32_t column, uint32_t width) {
    return row && column < width ? load_as<float4>(row + column) : float4();
}

// Without a norm, a warp takes one span of a tile straight from memory. With experts it looks up the rows of
// the tile's slots, since scattered stores would each fill half a sector. Where a row has several, the tiles
// go first, so that its span is still in L2 for the next.
__global__ __launch_bounds__(THREADS, 3) void quantize_spans(const __grid_constant__ sb_cuda_quantize op) {
    let_next_kernel_start();
    const uint32_t spans = SB_DIVIDE_UP(op.width, SB_SPAN), item = blockIdx.x * WARPS + warp_index();
    const uint32_t tiles = SB_DIVIDE_UP(op.operand_rows, SB_TILE_TOKENS);
    const uint32_t slot = (op.copies > 1 ? item % tiles : item / spans) * SB_TILE_TOKENS + lane_index() / 4;
    const uint32_t index = op.copies > 1 ? item / tiles : item % spans;
    wait_for_inputs();
    if (item >= tiles * spans)
        return;
    // An unused slot may name any choice, but that choice does not name it.
    const uint32_t row = min(op.slots ? op.choices[slot] : slot, op.rows - 1), source = row / op.copies;
    const bool live = slot == (op.slots ? op.slots[row] : row);
    Span span(op.input.first + source * op.input.stride, index, op.width);
    if (op.gate.first)
        span.multiply_by(op.gate.first + source * op.gate.stride, op.width);
    span.encode(op, slot, live);
}

// A warp keeps its row in shared memory, with zeros past its width. A lane touches only its own four of each
// 128 columns, so the lanes need no barrier.
struct SharedRow {
    static constexpr uint32_t STRIDE = 32 * 4, BATCH = 4;
    float *values;
    uint32_t width;

    SB_DEVICE void start_loading(const float *source) const {
        for (uint32_t column = lane_index() * 4; column < SB_ROUND_UP(width, SB_SPAN); column += STRIDE)
            start_piece_or_zeros<16>(shared_address(values + column),
                                     reinterpret_cast<const uint8_t *>(source + min(column, width - 4)),
                                     column < width);
    }

    // Sums the row in the lanes and tree of num/norm.h. `add` takes a value into a lane.
    template <class Add>
    SB_DEVICE float sum(Add add) const {
        constexpr int GROUPS = SB_NORM_LANES / STRIDE;
        float lanes[4][GROUPS] = {};
#pragma unroll 1
        for (uint32_t first = lane_index() * 4; first < width; first += SB_NORM_LANES)
            SB_EACH (group, GROUPS) {
                if (first + group * STRIDE >= width)
                    break;
                Piece piece;
                set_piece(piece, load_as<float4>(values + first + group * STRIDE));
                SB_EACH (i, 4)
                    lanes[i][group] = add(lanes[i][group], piece[i]);
            }
        float columns[4];
        SB_EACH (i, 4)
            columns[i] = group_sum<32>(tree_sum(lanes[i]));
        return tree_sum(columns);
    }

    // A norm op has an `output`, and perhaps a `residual`.
    SB_DEVICE void normalize(const sb_cuda_norm &norm, const float *residual, float *output) const {
        const bool centres = norm.kind == SB_NORM_LAYER;
        const float mean = centres ? sb_mean(sum([](float lane, float x) { return lane + x; }), width) : 0.0f;
        const auto centred = [=](float x) { return centres ? sb_flush(x - mean) : x; };
        const float squares = sum([=](float lane, float x) { return sb_fma(centred(x), centred(x), lane); });
        const float factor = sb_norm_factor(squares, width, norm.epsilon);
#pragma unroll 1
        for (uint32_t first = lane_index() * 4; first < width; first += BATCH * STRIDE) {
            Piece weights[BATCH], biases[BATCH];
            float4 residuals[BATCH];
            SB_EACH (k, int(BATCH)) {
                set_piece(weights[k], load_four(norm.weight, first + k * STRIDE, width));
                set_piece(biases[k], load_four(norm.bias, first + k * STRIDE, width));
                residuals[k] = load_four(residual, first + k * STRIDE, width);
            }
            SB_EACH (k, int(BATCH)) {
                const uint32_t column = first + k * STRIDE;
                if (column >= width)
                    break;
                Piece piece;
                set_piece(piece, load_as<float4>(values + column));
                SB_EACH (i, 4)
                    piece[i] = sb_normalize(centred(piece[i]), factor, weights[k][i], biases[k][i]);
                if (residual)
                    combine(piece, residuals[k], [](float x, float more) { return sb_flush(x + more); });
                store_as(values + column, four_of(piece));
                if (output)
                    store_as(output + column, four_of(piece));
            }
        }
    }
};

// An absent norm op has no output, and an absent quantize op has no operand.
struct Arguments {
    sb_cuda_normalize norm;
    sb_cuda_quantize quantize;
    uint32_t block_rows;
};

// The warps normalise a row at a time, and then the block's quads divide up the spans of all its rows.
__global__ __launch_bounds__(THREADS, 4) void normalize_spans(const __grid_constant__ Arguments both) {
    extern __shared__ __align__(128) uint8_t shared[];
    const sb_cuda_normalize &op = both.norm;
    const sb_cuda_quantize &next = both.quantize;
    const auto row_at = [&](uint32_t index) {
        return SharedRow{reinterpret_cast<float *>(shared) + index * row_pitch(op.width), op.width};
    };
    let_next_kernel_start();
    // The last rows come first, while they are still in L2.
    const uint32_t first_row = (gridDim.x - 1 - blockIdx.x) * both.block_rows;
    const uint32_t rows = min(both.block_rows, op.rows - first_row);
    const auto floats_of = [&](const sb_cuda_rows &all, uint32_t index) {
        return all.first ? all.first + (first_row + index) * all.stride : nullptr;
    };
    wait_for_inputs();
#pragma unroll 1
    for (uint32_t index = warp_index(); index < rows; index += WARPS) {
        if (op.residual.first && lane_index() == 0)
            prefetch_to_l2(floats_of(op.residual, index), op.width * 4);
        row_at(index).start_loading(floats_of(op.input, index));
    }
    finish_copies();
#pragma unroll 1
    for (uint32_t index = warp_index(); index < rows; index += WARPS)
#pragma unroll 1
        for (int second = 0; second < 2; second++)
            if (second ? next.norm.kind != SB_NORM_NONE : op.output.first != nullptr)
                row_at(index).normalize(second ? next.norm : op.norm,
                                        second ? nullptr : floats_of(op.residual, index),
                                        second ? nullptr : floats_of(op.output, index));
    if (!next.operand)
        return;
    __syncthreads();
    const uint32_t spans = SB_DIVIDE_UP(op.width, SB_SPAN);
#pragma unroll 1
    for (uint32_t first = warp_index() * 8; first < spans * both.block_rows; first += THREADS / 4) {
        const uint32_t item = first + lane_index() / 4, index = item / both.block_rows;
        const uint32_t own_row = item % both.block_rows, row = min(own_row, rows - 1);
        Span span(row_at(row).values, min(index, spans - 1), UINT32_MAX);
        span.encode(next, first_row + row, index < spans && row == own_row);
    }
}

} // namespace

bool sb_cuda_launch_quad_rows(const sb_cuda_queue *queue, const sb_cuda_normalize *norm,
                              const sb_cuda_quantize *quantize) {
    Arguments both = {};
    if (quantize)
        both.quantize = *quantize;
    const sb_cuda_quantize &next = both.quantize;
    both.norm = norm ? *norm : sb_cuda_normalize{next.input, {}, {}, {}, next.width, next.rows / next.copies};
    const uint32_t rows = both.norm.rows, width = both.norm.width;
    const bool normalizes = norm || next.norm.kind != SB_NORM_NONE;
    // One short row for each warp would keep too few bytes in flight.
    both.block_rows = width <= SB_NORM_LANES ? 2 * WARPS : WARPS;
    const size_t shared_bytes = size_t(both.block_rows) * row_pitch(width) * sizeof(float);
    if (rows < SB_CUDA_MANY_ROWS || width % 4 || next.selection ||
        (normalizes && shared_bytes > queue->shared_bytes / 2))
        return false;
    sb_cuda_quantize rest = next;
    if (normalizes && next.slots) {
        both.norm.norm = next.norm;
        both.norm.output = rest.input = next.normalized;
        both.quantize = {}, rest.norm = {};
    }
    if (normalizes)
        launch(queue, listed<normalize_spans>, dim3(SB_DIVIDE_UP(rows, both.block_rows)), THREADS,
               shared_bytes, both);
    const size_t items =
        size_t(SB_DIVIDE_UP(rest.operand_rows, SB_TILE_TOKENS)) * SB_DIVIDE_UP(width, SB_SPAN);
    if (!normalizes || rest.slots)
        launch(queue, listed<quantize_spans>, dim3(uint32_t(SB_DIVIDE_UP(items, WARPS))), THREADS, 0, rest);
    return true;
}
