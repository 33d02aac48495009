// Table rows, decoded from the slabs so that a tied table is stored once.
#include "backend/cuda/slab.cuh"

namespace {

SB_DEVICE float wide_weight(const uint8_t *slab, uint32_t row, uint32_t index) {
    const __half code =
        load_as<__half>(slab + index / 16 * SB_PLANE_BYTES + sb_plane_offset(row, index % 16 * 2));
    return __half2float(code) * load_as<float>(slab + sb_trailer_offset(SB_SCALING_WIDE, 8, row));
}

SB_DEVICE int32_t narrow_code(const sb_cuda_matrix &table, const uint8_t *slab, uint32_t row,
                              uint32_t index) {
    const int step = int(index / 32);
    const auto plane = [&](int number) {
        return load_as<uint32_t>(slab + number * SB_PLANE_BYTES + sb_plane_offset(row, index % 32 / 4 * 4));
    };
    if (SB_HAS_TABLE(table.scaling))
        return int8_t(table_values(table.scaling, plane(step / 2), step % 2) >> index % 4 * 8);
    const uint8_t byte = uint8_t(unpack_word(table.planes, step, plane) >> index % 4 * 8);
    if (table.planes < 4)
        return table.planes == 3 ? byte - 4 : byte;
    return (SB_HAS_UNSIGNED_CODES(table.scaling) ? int32_t(byte) : int32_t(int8_t(byte))) >>
           (8 - table.planes);
}

SB_DEVICE float narrow_weight(const sb_cuda_matrix &table, const uint8_t *slab, uint32_t table_row,
                              uint32_t index) {
    const uint32_t row = table_row % SB_SLAB_ROWS;
    const int step = int(index / 32);
    const float code = float(narrow_code(table, slab, row, index));
    if (table.scaling == SB_SCALING_ROW)
        return table.row_scales[table_row] * code;
    const uint8_t *headers = slab + table.planes * SB_PLANE_BYTES;
    const uint4 header = load_as<uint4>(headers + row * 16);
    if (table.scaling == SB_SCALING_BLOCK_MIN)
        return block_scale(table.scaling, header, step) * code +
               block_scale(table.scaling, load_as<uint4>(headers + (SB_SLAB_ROWS + row) * 16), step);
    if (SB_SCALES_BLOCKS(table.scaling))
        return block_scale(table.scaling, header, step) * code;
    if (table.scaling == SB_SCALING_SUPER_TABLE)
        return unpack_halves(header.x).x * float(table_scale(header, step)) * code;
    if (table.scaling == SB_SCALING_FINE_MIN) {
        const float2 scales =
            unpack_halves(load_as<uint32_t>(slab + sb_trailer_offset(table.scaling, table.planes, row)));
        const uint8_t both = headers[row * 16 + index / 16];
        return scales.x * float(both & 15) * code - scales.y * float(both >> 4);
    }
    if (table.scaling == SB_SCALING_SUPER) {
        const __half scale = load_as<__half>(slab + sb_trailer_offset(table.scaling, table.planes, row));
        return __half2float(scale) * float(scale_of_16(header, int(index / 16))) * code;
    }
    const float2 scales = unpack_halves(header.x);
    const uint2 minimums = minimums_of(header);
    const uint32_t minimum = (step < 4 ? minimums.x : minimums.y) >> step % 4 * 8 & 63;
    return scales.x * float(scale_of_32(header, step)) * code - scales.y * float(minimum);
}

__global__ void gather_rows(const __grid_constant__ sb_cuda_gather op) {
    let_next_kernel_start();
    const uint32_t row = blockIdx.x, column = blockIdx.y * blockDim.x + threadIdx.x,
                   table_row = op.indices[row];
    if (column >= op.width)
        return;
    const bool wide = op.table.scaling == SB_SCALING_WIDE;
    const size_t index =
        size_t(table_row / SB_SLAB_ROWS) * op.table.terms + sb_term_count(wide, column + 1) - 1;
    const uint8_t *slab = op.table.slabs + index * sb_slab_bytes(op.table.scaling, op.table.planes);
    float value = wide ? wide_weight(slab, table_row % SB_SLAB_ROWS, column % SB_WIDE_GROUP)
                       : narrow_weight(op.table, slab, table_row, column % SB_SPAN);
    value = sb_flush(op.column_scales ? value * op.column_scales[column] : value);
    value = sb_flush(value * op.scale);
    wait_for_inputs();
    if (op.addend.first)
        value = sb_flush(value + op.addend.first[row * op.addend.stride + column]);
    op.output.first[row * op.output.stride + column] = value;
}

} // namespace

void sb_cuda_launch_gather(const sb_cuda_queue *queue, const sb_cuda_gather *op) {
    launch(queue, gather_rows, dim3(op->rows, SB_DIVIDE_UP(op->width, SB_SPAN)), SB_SPAN, 0, *op);
}
