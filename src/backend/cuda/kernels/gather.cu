// Gathers table rows. It decodes them from the matmul's slabs, so that a tied table is stored once.
#include "backend/cuda/kernels/matmul/slab.cuh"
#include "backend/cuda/kernels/quads.cuh"

namespace {

constexpr uint32_t MOST_THREADS = 256;

SB_DEVICE float4 wide_weights(const sb_cuda_matrix &table, const uint8_t *slab, uint32_t row,
                              uint32_t index) {
    const bool is_fp8 = table.scaling == Fp8::scaling;
    uint2 codes = load_as<uint2>(slab + index / (is_fp8 ? 32 : 16) * SB_PLANE_BYTES +
                                 sb_plane_offset(Wide::scaling, row, index % 16 * 2));
    float scale;
    if (is_fp8) {
        const float2 factors = load_as<float2>(slab + sb_trailer_offset(Fp8::scaling, Fp8::planes, row));
        const int half = int(index / 16 % 2);
        codes = make_uint2(widen_pair(codes.x, half, factors), widen_pair(codes.y, half, factors));
        scale = fp8_scale(factors);
    } else {
        scale = load_as<float>(slab + sb_trailer_offset(Wide::scaling, Wide::planes, row));
    }
    const float2 first = unpack_halves(codes.x), second = unpack_halves(codes.y);
    return make_float4(first.x * scale, first.y * scale, second.x * scale, second.y * scale);
}

SB_DEVICE float4 scaled_bytes(uint32_t codes, float scale) {
    const auto weight = [&](int i) { return scale * float(int8_t(codes >> 8 * i)); };
    return make_float4(weight(0), weight(1), weight(2), weight(3));
}

SB_DEVICE float4 row_scaled_weights(const uint8_t *slab, uint32_t row, uint32_t index, float scale) {
    const uint32_t codes = load_as<uint32_t>(slab + index / 32 * SB_PLANE_BYTES +
                                             sb_plane_offset(SB_SCALING(SB_LAYOUT_Q8_ROW), row, index % 32));
    return scaled_bytes(codes, scale);
}

SB_DEVICE float4 indexed_weights(const sb_cuda_matrix &table, const uint8_t *slab, uint32_t row,
                                 uint32_t index) {
    const sb_layout layout = sb_codebook_layout(table.scaling);
    const auto word = [&](uint32_t number) {
        return load_as<uint32_t>(slab + (number * SB_SLAB_ROWS + row) * 4);
    };
    const uint32_t codes =
        look_up_quad(layout, table.codebook, index / 32, index / 16 % 2, index / 4 % 4, word);
    const uint32_t sub_block = index / SB_SUB_BLOCK(layout);
    const uint32_t scale = odd_scales(layout, sub_block / 4, word) >> sub_block % 4 * 8 & 0xff;
    return scaled_bytes(codes, __uint_as_float(word(SB_FACTOR_AT(layout))) * float(scale));
}

SB_DEVICE int32_t narrow_code(const sb_cuda_matrix &table, const uint8_t *slab, uint32_t row,
                              uint32_t index) {
    const int step = int(index / 32);
    const auto plane = [&](int number) {
        return load_as<uint32_t>(slab + number * SB_PLANE_BYTES +
                                 sb_plane_offset(table.scaling, row, index % 32 / 4 * 4));
    };
    if (sb_scaling_has(table.scaling, SB_TABLE_CODES))
        return int8_t(table_values(table.scaling, plane(step / 2), step % 2) >> index % 4 * 8);
    const uint8_t byte = uint8_t(unpack_word(table.planes, step, plane) >> index % 4 * 8);
    if (table.planes < 4)
        return table.planes == 3 ? byte - 4 : byte;
    return (sb_scaling_has(table.scaling, SB_UNSIGNED_CODES) ? int32_t(byte) : int32_t(int8_t(byte))) >>
           (8 - table.planes);
}

SB_DEVICE float narrow_weight(const sb_cuda_matrix &table, const uint8_t *slab, uint32_t row,
                              uint32_t index) {
    const int step = int(index / 32);
    const float code = float(narrow_code(table, slab, row, index));
    const uint8_t *headers = slab + table.planes * SB_PLANE_BYTES;
    const bool in_second = sb_scaling_has(table.scaling, SB_SPLIT_BLOCKS) && index % 32 >= 16;
    const uint4 header = load_as<uint4>(headers + (in_second * SB_SLAB_ROWS + row) * 16);
    if (sb_scaling_has(table.scaling, SB_OFFSETS))
        return block_scale(table.scaling, header, step) * code +
               block_scale(table.scaling, load_as<uint4>(headers + (SB_SLAB_ROWS + row) * 16), step);
    if (sb_scaling_has(table.scaling, SB_BLOCK_SCALES))
        return block_scale(table.scaling, header, step) * code;
    if (sb_scaling_has(table.scaling, SB_SPAN_SCALES | SB_TABLE_CODES))
        return unpack_halves(header.x).x * float(table_scale(header, step)) * code;
    if (sb_scaling_has(table.scaling, SB_FINE_SCALES | SB_MINIMUMS)) {
        const float2 scales =
            unpack_halves(load_as<uint32_t>(slab + sb_trailer_offset(table.scaling, table.planes, row)));
        const uint8_t both = headers[row * 16 + index / 16];
        return scales.x * float(both & 15) * code - scales.y * float(both >> 4);
    }
    if (sb_scaling_has(table.scaling, SB_SPAN_SCALES | SB_SIGNED_CODES)) {
        const __half scale = load_as<__half>(slab + sb_trailer_offset(table.scaling, table.planes, row));
        return __half2float(scale) * float(scale_of_16(header, int(index / 16))) * code;
    }
    const float2 scales = unpack_halves(header.x);
    const uint2 minimums = minimums_of(header);
    const uint32_t minimum = (step < 4 ? minimums.x : minimums.y) >> step % 4 * 8 & 63;
    return scales.x * float(scale_of_32(header, step)) * code - scales.y * float(minimum);
}

// Reads four columns, from a multiple of four. Slabs and vectors are padded, so it may pass the width.
SB_DEVICE void look_up(const sb_cuda_lookup &lookup, uint32_t row, uint32_t column, Piece &values) {
    const sb_cuda_matrix &table = lookup.table;
    const bool wide = sb_scaling_has(table.scaling, SB_WIDE_GROUPS);
    const uint32_t table_row = lookup.indices[row], slab_row = table_row % SB_SLAB_ROWS;
    const size_t index = size_t(table_row / SB_SLAB_ROWS) * table.terms + sb_term_count(wide, column + 1) - 1;
    const uint8_t *slab = table.slabs + index * sb_slab_bytes(table.scaling, table.planes);
    if (wide)
        set_piece(values, wide_weights(table, slab, slab_row, column % SB_WIDE_GROUP));
    else if (sb_scaling_has(table.scaling, SB_ROW_SCALES))
        set_piece(values, row_scaled_weights(slab, slab_row, column % SB_SPAN, table.row_scales[table_row]));
    else if (table.codebook)
        set_piece(values, indexed_weights(table, slab, slab_row, column % SB_SPAN));
    else
        SB_EACH (i, 4)
            values[i] = narrow_weight(table, slab, slab_row, column % SB_SPAN / 4 * 4 | i);
    if (sb_scaling_has(table.scaling, SB_OUTER_SCALES))
        SB_EACH (i, 4)
            values[i] *= table.row_scales[table_row];
    if (lookup.column_scales)
        multiply(values, load_as<float4>(lookup.column_scales + column));
    SB_EACH (i, 4)
        values[i] = sb_flush(sb_flush(values[i]) * lookup.scale);
}

__global__ __launch_bounds__(MOST_THREADS) void gather_rows(const __grid_constant__ sb_cuda_gather op) {
    let_next_kernel_start();
    const uint32_t row = blockIdx.x, column = (blockIdx.y * blockDim.x + threadIdx.x) * 4;
    if (column >= op.width)
        return;
    Piece sum = {};
    wait_for_inputs();
    if (op.addend.first)
        set_piece(sum, load_as<float4>(op.addend.first + row * op.addend.stride + column));
#pragma unroll 1
    for (uint32_t i = 0; i < op.count; i++) {
        Piece values;
        look_up(op.lookups[i], row, column, values);
        combine(values, four_of(sum), [](float x, float addend) { return sb_flush(x + addend); });
        set_piece(sum, four_of(values));
    }
    float *output = op.output.first + row * op.output.stride + column;
    if (column + 4 <= op.width)
        store_as(output, four_of(sum));
    else
        SB_EACH (i, 3)
            if (column + i < op.width)
                output[i] = sum[i];
}

} // namespace

void sb_cuda_launch_gather(const sb_cuda_queue *queue, const sb_cuda_gather *op) {
    const uint32_t threads = SB_MIN(SB_DIVIDE_UP(op->width, 4 * 32) * 32, MOST_THREADS);
    launch(queue, listed<gather_rows>, dim3(op->rows, SB_DIVIDE_UP(op->width, 4 * threads)), threads, 0, *op);
}
