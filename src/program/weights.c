/* Collects a model's matrices and vectors. Vectors are copied, and matrices stay where they are. */
#include "program/weights.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "num/maths.h"
#include "quant/split.h"

#include <stdlib.h>
#include <string.h>

#define NEARBY_WEIGHTS 16

static sb_status append(sb_weights *weights, sb_weight weight, sb_id *id, sb_error *error) {
    SB_TRY_MEMORY(sb_reserve(&weights->items, &weights->capacity, weights->count + 1, sizeof weight, error));
    weights->items[weights->count++] = weight;
    *id = (sb_id)weights->count;
    return SAMEBITS_OK;
}

/* Matrices that read one input are added close together, and one vector lets them share an operand. */
static sb_status find_column_scales(sb_weights *weights, const sb_matrix *matrix, sb_id *id,
                                    sb_error *error) {
    const sb_matrix row = sb_matrix_of(&sb_encoding_f16, 1, matrix->columns, matrix->column_scales);
    for (size_t i = weights->count - SB_MIN(weights->count, NEARBY_WEIGHTS); i < weights->count; i++) {
        const sb_matrix *other = &weights->items[i].matrix;
        *id = weights->items[i].column_scales;
        if (*id && other->columns == row.columns &&
            memcmp(other->column_scales, row.data, row.row_stride) == 0)
            return SAMEBITS_OK;
    }
    return sb_weights_add_vector(weights, &row, id, error);
}

sb_status sb_weights_add_matrix(sb_weights *weights, const sb_matrix *matrix, bool multiplied, sb_id *id,
                                sb_error *error) {
    sb_weight weight = {.matrix = *matrix, .multiplied = multiplied};
    if (matrix->column_scales)
        SB_TRY(find_column_scales(weights, matrix, &weight.column_scales, error));
    return append(weights, weight, id, error);
}

sb_status sb_weights_split(sb_weights *weights, sb_id matrix, sb_error *error) {
    const sb_weight whole = *sb_weight_of(weights, matrix);
    sb_weight remainder = {.multiplied = true, .layer = whole.layer};
    sb_matrix leading;
    sb_id id;
    if (!whole.multiplied || whole.experts || !sb_matrix_split(&whole.matrix, &leading, &remainder.matrix))
        return SAMEBITS_OK;
    SB_TRY(append(weights, remainder, &id, error));
    weights->items[matrix - 1].matrix = leading;
    weights->items[matrix - 1].remainder = id;
    return SAMEBITS_OK;
}

static void set_floats(sb_weights *weights, sb_id id, const float *values) {
    sb_weight *vector = &weights->items[id - 1];
    for (uint32_t i = 0; i < vector->length; i++)
        vector->values[i] = sb_flush(values[i]);
}

sb_status sb_weights_add_floats(sb_weights *weights, const float *values, uint32_t length, sb_id *id,
                                sb_error *error) {
    float *copy = sb_allocate(SB_ROUND_UP((size_t)length, SB_SPAN), sizeof *copy, error);
    SB_TRY_MEMORY(copy);
    const sb_status status = append(weights, (sb_weight){.values = copy, .length = length}, id, error);
    if (status != SAMEBITS_OK)
        free(copy);
    else if (values)
        set_floats(weights, *id, values);
    return status;
}

sb_status sb_weights_add_vector(sb_weights *weights, const sb_matrix *row, sb_id *id, sb_error *error) {
    SB_TRY(sb_weights_add_floats(weights, NULL, row->columns, id, error));
    float *values = weights->items[*id - 1].values;
    sb_matrix_floats(row, 0, values);
    sb_matrix_evict(row, 0, 1);
    set_floats(weights, *id, values);
    return SAMEBITS_OK;
}

void sb_weights_free(sb_weights *weights) {
    for (size_t i = 0; i < weights->count; i++) {
        free(weights->items[i].values);
        free(weights->items[i].owned);
    }
    free(weights->items);
    *weights = (sb_weights){0};
}
