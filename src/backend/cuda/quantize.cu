// Rows of floats to an operand. A warp encodes 256 values, eight to a lane.
#include "backend/cuda/encode.cuh"
#include "backend/cuda/rows.cuh"

namespace {

SB_DEVICE uint32_t pack_bytes(const float *codes) {
    const auto byte = [&](int i) { return sb_bits(codes[i] + SB_ROUNDER); };
    return __byte_perm(__byte_perm(byte(0), byte(1), 0x40), __byte_perm(byte(2), byte(3), 0x40), 0x5410);
}

SB_DEVICE uint8_t *tile_of(const sb_cuda_quantize &op, uint32_t term, uint32_t row) {
    const size_t tiles = SB_DIVIDE_UP(op.operand_rows, SB_TILE_TOKENS);
    return op.operand + (term * tiles + row / SB_TILE_TOKENS) * SB_TILE_BYTES;
}

SB_DEVICE void store_wide(const sb_cuda_quantize &op, uint32_t row, uint32_t first, float (&values)[8]) {
    const float scale = encode_wide<16>(values);
    if (first / SB_WIDE_GROUP >= sb_term_count(true, op.width))
        return;
    uint8_t *tile = tile_of(op, first / SB_WIDE_GROUP, row);
    const uint32_t token = row % SB_TILE_TOKENS, chunk = lane_index() % 16;
    store_as(tile + chunk * 128 + token * 16,
             make_uint4(pack_halves(values[0], values[1]), pack_halves(values[2], values[3]),
                        pack_halves(values[4], values[5]), pack_halves(values[6], values[7])));
    if (chunk == 0)
        store_as(tile + SB_TILE_SCALES + token * 4, scale);
}

SB_DEVICE void store_narrow(const sb_cuda_quantize &op, uint32_t row, uint32_t first, float (&values)[8]) {
    uint8_t *tile = tile_of(op, first / SB_SPAN, row);
    const uint32_t token = row % SB_TILE_TOKENS, lane = lane_index(), chunk = lane / 2;
    if (op.kind == SB_OPERAND_NARROW_BLOCK) {
        const float scale = encode_peak<4>(values, SB_NARROW_TOP);
        if (lane % 4 == 0)
            store_as(tile + SB_TILE_EXTRAS + token / 2 * 64 + lane / 4 * 8 + token % 2 * 4, scale);
    } else {
        const float scale = encode_peak<32>(values, SB_NARROW_TOP);
        const float sum = group_sum<2>(tree_sum(values));
        if (lane % 2 == 0)
            store_as(tile + SB_TILE_EXTRAS + chunk / 8 * 128 + token * 16 + chunk % 8 * 2,
                     __float2half_rn(sum));
        if (lane == 0)
            store_as(tile + SB_TILE_SCALES + token * 4, scale);
    }
    store_as(tile + chunk * 128 + token * 16 + lane % 2 * 8,
             make_uint2(pack_bytes(values), pack_bytes(values + 4)));
}

// With 64 registers a thread, a block fits beside one of the few-row matmul and can start early.
__global__ __launch_bounds__(ROW_THREADS, 4) void quantize_rows(const __grid_constant__ sb_cuda_quantize op) {
    let_next_kernel_start();
    const uint32_t source = op.selection ? op.selection[blockIdx.x] : blockIdx.x / op.copies;
    const uint32_t first = blockIdx.y * ROW_BLOCK_COLUMNS + threadIdx.x * 8;
    float weights[8], biases[8], column_scales[8], values[8];
    load_columns(op.norm.weight, first, op.width, weights);
    load_columns(op.norm.bias, first, op.width, biases);
    load_columns(op.column_scales, first, op.width, column_scales);
    wait_for_inputs();

    const uint32_t row = op.slots ? op.slots[blockIdx.x] : blockIdx.x;
    const float *input = op.input.first + source * op.input.stride;
    load_columns(input, first, op.width, values);
    if (op.gate.first) {
        load_columns(op.gate.first + source * op.gate.stride, first, op.width, weights);
        SB_EACH (i, 8)
            values[i] *= weights[i];
    } else if (op.norm.kind != SB_NORM_NONE) {
        normalize(op.norm, input, op.width, first, weights, biases, values);
    }
    if (first / SB_SPAN * SB_SPAN >= op.width)
        return;
    if (op.column_scales)
        SB_EACH (i, 8)
            values[i] *= column_scales[i];
    if (op.kind == SB_OPERAND_WIDE)
        store_wide(op, row, first, values);
    else
        store_narrow(op, row, first, values);
}

} // namespace

void sb_cuda_launch_quantize(const sb_cuda_queue *queue, const sb_cuda_quantize *op) {
    launch(queue, quantize_rows, dim3(op->rows, SB_DIVIDE_UP(op->width, ROW_BLOCK_COLUMNS)), ROW_THREADS, 0,
           *op);
}
