#include "format/scales.h"

#include "base/sizes.h"

#include <stdlib.h>

sb_scale_map *sb_create_scale_map(sb_source *source, size_t most, sb_error *error) {
    sb_scale_map *map = sb_source_allocate(source, sizeof *map + most * sizeof *map->tensors, error);
    if (map)
        map->tensors = (sb_scaled_tensor *)(map + 1);
    return map;
}

/* Gives 0 if no side cuts the extent into so many tiles. */
static uint32_t tile_side(uint64_t extent, uint64_t tiles) {
    uint32_t side = 1;
    while (tiles && SB_DIVIDE_UP(extent, side) > tiles)
        side *= 2;
    return SB_DIVIDE_UP(extent, side) == tiles ? side : 0;
}

sb_status sb_attach_scales(const sb_source *source, sb_scale_map *map, sb_tensor *weights,
                           const sb_tensor *scales, sb_error *error) {
    sb_matrix *matrix = &weights->matrix;
    const sb_encoding *encoding = scales->matrix.encoding;
    if (!encoding || !encoding->to_floats || sb_takes_scales(encoding))
        return SB_FAIL(error, UNSUPPORTED, "%s: the scales %s must be F32, F16 or BF16",
                       sb_source_path(source), scales->name);
    const uint64_t count = (uint64_t)scales->matrix.rows * scales->matrix.columns;
    const uint64_t across = scales->rank == weights->rank ? scales->shape[0] : 1;
    const uint64_t stacked = count == 1 ? 1 : weights->shape[2];
    const uint32_t rows = (uint32_t)(matrix->rows / stacked);
    const sb_scaled_tensor tensor = {.start = matrix->data,
                                     .bytes = matrix->rows * matrix->row_stride,
                                     .row_bytes = matrix->row_stride,
                                     .rows = rows,
                                     .tile_rows = tile_side(rows, count / across / stacked),
                                     .tile_bytes = tile_side(matrix->row_stride, across),
                                     .scale_encoding = encoding,
                                     .scales = scales->matrix.data};
    const bool is_matrix = weights->rank == 2 || weights->rank == 3;
    if (!is_matrix || scales->rank > weights->rank || count / across % stacked || !tensor.tile_rows ||
        !tensor.tile_bytes || (across > 1 && !matrix->encoding->to_floats))
        return SB_FAIL(error, UNSUPPORTED,
                       "%s: the shape of the scales %s does not fit %s; supported: a scale for each matrix, "
                       "each row, or each FP8 block whose sides are powers of two",
                       sb_source_path(source), scales->name, weights->name);
    map->tensors[map->count++] = tensor;
    matrix->scales = map;
    return SAMEBITS_OK;
}

static int by_address(const void *left, const void *right) {
    const uintptr_t a = (uintptr_t)((const sb_scaled_tensor *)left)->start;
    const uintptr_t b = (uintptr_t)((const sb_scaled_tensor *)right)->start;
    return SB_COMPARE(a, b);
}

void sb_finish_scale_map(sb_scale_map *map) {
    qsort(map->tensors, map->count, sizeof *map->tensors, by_address);
}
