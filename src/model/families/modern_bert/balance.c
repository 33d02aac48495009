#include "model/families/modern_bert/balance.h"

#include "base/sizes.h"
#include "num/maths.h"

#include <stdlib.h>

#define LANES 16U
#define MOST_DOUBLINGS 8

/* Estimates the mean square of one of a product's results. `row` has zeros up to a multiple of LANES. */
static float power_of(const sb_weights *weights, sb_product product, sb_norm norm, uint32_t index,
                      float *row) {
    const sb_matrix *matrix = &sb_weight_of(weights, product.matrix)->matrix;
    const float *factors = sb_vector_of(weights, norm.weight), *biases = sb_vector_of(weights, product.bias);
    float lanes[LANES] = {0};
    sb_matrix_floats(matrix, index, row);
    for (size_t first = 0; first < matrix->columns; first += LANES)
        for (size_t i = 0; i < LANES; i++)
            lanes[i] += (row[first + i] * factors[first + i]) * (row[first + i] * factors[first + i]);
    return sb_tree_sum(lanes, LANES) + (biases ? biases[index] * biases[index] : 0);
}

/* Gives the half that is the power of two nearest to the fourth root of `ratio`. */
static uint16_t scale_for(float ratio) {
    const int doublings = ratio > 0 && sb_is_finite(ratio) ? (int)((sb_bits(ratio) >> 23) + 3) / 4 - 32 : 0;
    return (uint16_t)((15 + SB_MIN(SB_MAX(doublings, -MOST_DOUBLINGS), MOST_DOUBLINGS)) << 10);
}

/* A large channel has long rows in the first two products, which tells it without any text. */
void sb_modern_bert_balance(sb_reader *reader, const sb_feed_forward *block) {
    sb_weights *weights = reader->weights;
    sb_matrix *down = &weights->items[block->down.matrix - 1].matrix;
    if (!down->encoding->to_floats)
        return;
    const size_t width = SB_ROUND_UP(down->rows, LANES), hidden = down->columns;
    uint16_t *scales = weights->items[block->down.matrix - 1].owned =
        sb_read_allocate(reader, hidden * sizeof *scales);
    float *row = sb_read_allocate(reader, (width + 2 * hidden) * sizeof *row);
    if (!row)
        return;
    float *down_row = row + width, *powers = down_row + hidden;
    for (uint32_t index = 0; index < down->rows; index++) {
        sb_matrix_floats(down, index, down_row);
        for (size_t i = 0; i < hidden; i++)
            powers[i] += down_row[i] * down_row[i];
    }
    for (uint32_t i = 0; i < hidden; i++)
        scales[i] = scale_for(powers[i] / (power_of(weights, block->hidden[0], block->norm, i, row) *
                                           power_of(weights, block->hidden[1], block->norm, i, row)));
    free(row);
    down->column_scales = (const uint8_t *)scales;
    const sb_matrix vector = sb_matrix_of(&sb_encoding_f16, 1, down->columns, scales);
    const sb_id id = sb_keep_vector(reader, &vector);
    weights->items[block->down.matrix - 1].column_scales = id;
}
