#include "model/blocks/conv_weights.h"

#include "program/picture.h"

#include <stdlib.h>

/* This keeps a padded row under 2^32 columns. */
#define MOST_ROW_VALUES ((uint64_t)1 << 24)

/* Gives all the values in their stored order, for free(), or NULL after a failure. */
static float *read_values(sb_reader *reader, const char *name, uint32_t outputs, uint32_t inputs,
                          uint32_t taps, uint32_t columns) {
    const sb_matrix *tensor = sb_read_tensor(reader, name, "weight", SB_REQUIRED, 0, columns);
    if (!tensor)
        return NULL;
    const uint64_t count = (uint64_t)tensor->rows * columns;
    sb_require(reader,
               (uint64_t)inputs * taps <= MOST_ROW_VALUES && count == (uint64_t)outputs * inputs * taps,
               SAMEBITS_ERROR_FILE,
               "tensor %s%s.weight has %u rows of %u, where the convolution needs %u x %u x %u values",
               reader->scope.text, name, tensor->rows, columns, outputs, inputs, taps);
    float *values = sb_read_allocate(reader, count * sizeof *values);
    for (uint32_t row = 0; values && row < tensor->rows; row++)
        sb_matrix_floats(tensor, row, values + (size_t)row * columns);
    sb_matrix_evict(tensor, 0, tensor->rows);
    return values;
}

sb_product sb_read_convolution(sb_reader *reader, const char *name, uint32_t outputs, uint32_t inputs,
                               uint32_t taps, uint32_t columns) {
    float *values = read_values(reader, name, outputs, inputs, taps, columns);
    const size_t tap_columns = sb_conv_tap_columns(inputs), padded = taps * tap_columns;
    float *ordered = sb_read_allocate(reader, outputs * padded * sizeof *ordered);
    for (size_t output = 0; values && ordered && output < outputs; output++)
        for (size_t input = 0; input < inputs; input++)
            for (size_t tap = 0; tap < taps; tap++)
                ordered[output * padded + tap * tap_columns + input] =
                    values[(output * inputs + input) * taps + tap];
    free(values);
    sb_product product = {.matrix = sb_keep_floats(reader, ordered, outputs, (uint32_t)padded, true)};
    product.bias = sb_keep_vector(reader, sb_read_tensor(reader, name, "bias", SB_REQUIRED, 1, outputs));
    return product;
}

sb_id sb_read_depthwise(sb_reader *reader, const char *name, uint32_t channels, uint32_t lines,
                        uint32_t line_taps, const float *scales) {
    const uint32_t taps = lines * line_taps, tap_floats = sb_depthwise_tap_floats(channels);
    float *values = read_values(reader, name, channels, 1, taps, line_taps);
    sb_id id = SB_NONE;
    if (!values)
        return id;
    reader->status = sb_weights_add_floats(reader->weights, NULL, taps * tap_floats, &id, reader->error);
    for (size_t channel = 0; reader->status == SAMEBITS_OK && channel < channels; channel++)
        for (size_t tap = 0; tap < taps; tap++)
            reader->weights->items[id - 1].values[tap * tap_floats + channel] =
                sb_flush(values[channel * taps + tap] * (scales ? scales[channel] : 1.0f));
    free(values);
    return id;
}
