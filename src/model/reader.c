#include "model/reader.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "format/value.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static sb_name key_of(const sb_reader *reader, const char *key) {
    return sb_name_of("%s.%s", reader->architecture, key);
}

sb_status sb_reader_begin(sb_reader *reader, const sb_source *source, const char *architecture,
                          sb_weights *weights, sb_error *error) {
    size_t tensors = 0;
    while (sb_source_tensor_at(source, tensors))
        tensors++;
    *reader = (sb_reader){.source = source,
                          .architecture = architecture,
                          .weights = weights,
                          .used = sb_allocate(tensors, sizeof(const sb_tensor *), error),
                          .error = error};
    return reader->used ? SAMEBITS_OK : SAMEBITS_ERROR_MEMORY;
}

void sb_require(sb_reader *reader, bool condition, sb_status status, const char *format, ...) {
    if (condition || reader->status != SAMEBITS_OK)
        return;
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    sb_error_set(reader->error, status, "%s: %s", sb_source_path(reader->source), message);
    reader->status = status;
}

static uint32_t read_u32(sb_reader *reader, const char *key, sb_need need, uint32_t value) {
    if (reader->status == SAMEBITS_OK)
        reader->status = sb_source_u32(reader->source, key_of(reader, key).text, need, &value, reader->error);
    return value;
}

uint32_t sb_read_number(sb_reader *reader, const char *key, uint32_t fallback) {
    return read_u32(reader, key, SB_OPTIONAL, fallback);
}

uint32_t sb_read_count(sb_reader *reader, const char *key, uint32_t fallback, uint32_t most) {
    const uint32_t count = read_u32(reader, key, fallback ? SB_OPTIONAL : SB_REQUIRED, fallback);
    sb_require(reader, count >= 1 && count <= most, count ? SAMEBITS_ERROR_UNSUPPORTED : SAMEBITS_ERROR_FILE,
               "%s.%s is %u; it must be from 1 to %u", reader->architecture, key, count, most);
    return reader->status == SAMEBITS_OK ? count : 1;
}

uint32_t sb_read_layer_count(sb_reader *reader, const char *key, uint32_t layer, uint32_t most) {
    const sb_value *list = sb_read_value(reader, key);
    if (!list || !list->is_array)
        return sb_read_count(reader, key, 0, most);
    int64_t count = 0;
    sb_require(reader,
               layer < list->count && sb_value_integer(list, layer, &count) && count >= 1 && count <= most,
               SAMEBITS_ERROR_FILE, "%s must list a number from 1 to %u for each layer", list->key, most);
    return reader->status == SAMEBITS_OK ? (uint32_t)count : 1;
}

float sb_read_float(sb_reader *reader, const char *key, sb_need need, float fallback) {
    float value = fallback;
    if (reader->status == SAMEBITS_OK)
        reader->status = sb_source_f32(reader->source, key_of(reader, key).text, need, &value, reader->error);
    sb_require(reader, value >= 0 && value < 0x1p60f, SAMEBITS_ERROR_FILE,
               "%s.%s is %g; it must be finite and not negative", reader->architecture, key, (double)value);
    return reader->status == SAMEBITS_OK ? sb_flush(value) : fallback;
}

sb_text sb_read_text(sb_reader *reader, const char *key) {
    sb_text text = {"", 0};
    if (reader->status == SAMEBITS_OK)
        reader->status =
            sb_source_text(reader->source, key_of(reader, key).text, SB_OPTIONAL, &text, reader->error);
    return text;
}

bool sb_read_flag(sb_reader *reader, const char *key, bool fallback) {
    if (reader->status == SAMEBITS_OK)
        reader->status =
            sb_source_bool(reader->source, key_of(reader, key).text, SB_OPTIONAL, &fallback, reader->error);
    return fallback;
}

const sb_value *sb_read_value(const sb_reader *reader, const char *key) {
    return sb_source_value(reader->source, key_of(reader, key).text);
}

sb_status sb_check_fixed_key(const sb_source *source, const sb_value *fixed, sb_error *error) {
    const sb_value *stored = sb_source_value(source, fixed->key);
    char found[64], wanted[64];
    sb_value_describe(stored ? stored : fixed, found, sizeof found);
    sb_value_describe(fixed, wanted, sizeof wanted);
    if (strcmp(found, wanted) != 0)
        return SB_FAIL(error, UNSUPPORTED, "%s: %s is %s; supported: %s", sb_source_path(source), fixed->key,
                       found, wanted);
    return SAMEBITS_OK;
}

void *sb_read_allocate(sb_reader *reader, size_t bytes) {
    if (reader->status != SAMEBITS_OK)
        return NULL;
    void *memory = sb_allocate(1, bytes, reader->error);
    if (!memory)
        reader->status = SAMEBITS_ERROR_MEMORY;
    return memory;
}

const sb_tensor *sb_find_weight(const sb_reader *reader, const char *name) {
    return sb_source_tensor(reader->source, sb_name_of("%s%s.weight", reader->scope.text, name).text);
}

const sb_matrix *sb_read_tensor(sb_reader *reader, const char *name, const char *suffix, sb_need need,
                                uint32_t rows, uint32_t columns) {
    const sb_name full = sb_name_of("%s%s%s%s", reader->scope.text, name, *suffix ? "." : "", suffix);
    const sb_tensor *tensor = sb_source_tensor(reader->source, full.text);
    sb_require(reader, tensor || need == SB_OPTIONAL, SAMEBITS_ERROR_FILE, "tensor %s is missing", full.text);
    if (!tensor)
        return NULL;
    const sb_matrix *matrix = &tensor->matrix;
    const bool rows_fit = rows ? matrix->rows == rows : matrix->rows >= 1 && matrix->rows <= SB_MAX_ROWS;
    sb_require(reader, rows_fit && matrix->columns == columns, SAMEBITS_ERROR_FILE,
               "tensor %s has %u rows of %u, where the model's sizes need %u rows of %u", full.text,
               matrix->rows, matrix->columns, rows ? rows : matrix->rows, columns);
    if (reader->status != SAMEBITS_OK)
        return NULL;
    reader->used[reader->used_count++] = tensor;
    return matrix;
}

/* A scope with a number is a layer. Placement keeps each layer's matrices together, but for its experts. */
static void note_layer(sb_reader *reader, sb_weight *weight) {
    const char *scope = reader->scope.text;
    const size_t stem = strcspn(scope, "0123456789");
    if (!scope[stem])
        return;
    const sb_name stack = sb_name_of("%.*s", (int)stem, scope);
    if (strcmp(stack.text, reader->stack.text) != 0)
        reader->layers_before_stack = reader->layer_count;
    reader->stack = stack;
    weight->layer = reader->layers_before_stack + (uint32_t)strtoul(scope + stem, NULL, 10) + 1;
    reader->layer_count = SB_MAX(reader->layer_count, weight->layer);
}

sb_id sb_keep_matrix(sb_reader *reader, const sb_matrix *matrix, bool multiplied) {
    sb_id id = SB_NONE;
    if (matrix && reader->status == SAMEBITS_OK)
        reader->status = sb_weights_add_matrix(reader->weights, matrix, multiplied, &id, reader->error);
    if (id)
        note_layer(reader, &reader->weights->items[id - 1]);
    return id;
}

sb_id sb_keep_floats(sb_reader *reader, float *values, uint32_t rows, uint32_t columns, bool multiplied) {
    const sb_matrix matrix = sb_matrix_of(&sb_encoding_f32, rows, columns, values);
    const sb_id id = sb_keep_matrix(reader, &matrix, multiplied);
    if (id)
        reader->weights->items[id - 1].owned = values;
    else
        free(values);
    return id;
}

sb_id sb_keep_vector(sb_reader *reader, const sb_matrix *row) {
    sb_id id = SB_NONE;
    if (row && reader->status == SAMEBITS_OK)
        reader->status = sb_weights_add_vector(reader->weights, row, &id, reader->error);
    return id;
}

/* Adds a vector for the caller to fill with flushed values. Gives NULL after a failure. */
static float *add_vector(sb_reader *reader, uint32_t length, sb_id *id) {
    if (reader->status == SAMEBITS_OK)
        reader->status = sb_weights_add_floats(reader->weights, NULL, length, id, reader->error);
    return reader->status == SAMEBITS_OK ? sb_weight_of(reader->weights, *id)->values : NULL;
}

sb_id sb_keep_scaled_vector(sb_reader *reader, const sb_matrix *row, uint32_t length, float scale) {
    sb_id id = SB_NONE;
    float *values = add_vector(reader, length, &id);
    for (uint32_t first = 0; values && row && first < length; first += row->columns)
        sb_matrix_floats(row, 0, values + first);
    for (uint32_t i = 0; values && i < length; i++)
        values[i] = sb_flush(row ? sb_flush(values[i]) * scale : scale);
    return id;
}

static sb_id add_part_of_bias(sb_reader *reader, const char *name, sb_matrix bias, uint32_t first,
                              uint32_t length) {
    sb_require(reader, length % bias.encoding->block_weights == 0, SAMEBITS_ERROR_UNSUPPORTED,
               "tensor %s%s.bias must be stored as floats", reader->scope.text, name);
    bias.columns = length;
    bias.data += sb_row_bytes(bias.encoding, first);
    bias.row_stride = sb_row_bytes(bias.encoding, length);
    return sb_keep_vector(reader, &bias);
}

void sb_read_fused_linears(sb_reader *reader, const char *name, const uint32_t *rows, uint32_t columns,
                           sb_product *products, uint32_t count) {
    uint32_t total = 0;
    for (uint32_t i = 0; i < count; i++)
        total += rows[i];
    const sb_matrix *matrix = sb_read_tensor(reader, name, "weight", SB_REQUIRED, total, columns);
    const sb_matrix *bias = sb_read_tensor(reader, name, "bias", SB_OPTIONAL, 1, total);
    for (uint32_t i = 0, first = 0; i < count && matrix; first += rows[i++]) {
        const sb_matrix slice = sb_matrix_slice(matrix, first, rows[i]);
        products[i].matrix = sb_keep_matrix(reader, &slice, true);
        if (bias)
            products[i].bias = add_part_of_bias(reader, name, *bias, first, rows[i]);
    }
}

sb_product sb_read_linear(sb_reader *reader, const char *name, uint32_t rows, uint32_t columns) {
    sb_product product = {0};
    sb_read_fused_linears(reader, name, &rows, columns, &product, 1);
    return product;
}

void sb_read_linear_pair(sb_reader *reader, const char *joined, const char *const names[2],
                         const uint32_t rows[2], uint32_t columns, sb_product products[2]) {
    if (sb_find_weight(reader, joined))
        sb_read_fused_linears(reader, joined, rows, columns, products, 2);
    else
        for (size_t i = 0; i < 2; i++)
            sb_read_fused_linears(reader, names[i], rows + i, columns, products + i, 1);
}

sb_id sb_read_taps(sb_reader *reader, const char *name, uint32_t channels, uint32_t taps) {
    const sb_matrix *stored = sb_read_tensor(reader, name, "weight", SB_REQUIRED, channels, taps);
    float *values = sb_read_allocate(reader, sizeof *values * taps * (channels + 1));
    for (uint32_t channel = 0; values && channel < channels; channel++) {
        float *row = values + (size_t)taps * channels;
        sb_matrix_floats(stored, channel, row);
        for (size_t tap = 0; tap < taps; tap++)
            values[tap * channels + channel] = row[tap];
    }
    const sb_matrix vector = sb_matrix_of(&sb_encoding_f32, 1, taps * channels, values);
    const sb_id id = sb_keep_vector(reader, &vector);
    free(values);
    return id;
}

static sb_id keep_stack(sb_reader *reader, const char *name, const sb_matrix *stack, uint32_t count) {
    const sb_id id = sb_keep_matrix(reader, stack, true);
    if (id && strstr(name, "_exps"))
        reader->weights->items[id - 1].experts = count;
    return id;
}

void sb_read_alternating_linears(sb_reader *reader, const char *name, uint32_t count, uint32_t rows,
                                 uint32_t columns, sb_product products[2]) {
    const sb_matrix *matrix = sb_read_tensor(reader, name, "weight", SB_REQUIRED, 2 * count * rows, columns);
    for (uint32_t i = 0; i < 2 && matrix; i++) {
        sb_matrix half = sb_matrix_slice(matrix, i * rows, count * rows);
        half.row_runs = (sb_runs){rows, 2 * rows, count};
        products[i].matrix = keep_stack(reader, name, &half, count);
    }
}

sb_product sb_read_stack(sb_reader *reader, const char *name, uint32_t count, uint32_t rows,
                         uint32_t columns) {
    const sb_matrix *stack = sb_read_tensor(reader, name, "weight", SB_REQUIRED, count * rows, columns);
    const sb_matrix *biases = sb_read_tensor(reader, name, "bias", SB_OPTIONAL, count, rows);
    sb_product product = {.matrix = keep_stack(reader, name, stack, count)};
    float *values = biases ? add_vector(reader, count * rows, &product.bias) : NULL;
    for (uint32_t i = 0; values && i < count; i++)
        sb_matrix_floats(biases, i, values + (size_t)i * rows);
    for (uint32_t i = 0; values && i < count * rows; i++)
        values[i] = sb_flush(values[i]);
    return product;
}

sb_norm sb_read_norm(sb_reader *reader, const char *name, sb_norm_kind kind, float epsilon, uint32_t width) {
    sb_norm norm = {.kind = kind, .epsilon = epsilon};
    norm.weight = sb_keep_vector(reader, sb_read_tensor(reader, name, "weight", SB_REQUIRED, 1, width));
    norm.bias = sb_keep_vector(reader, sb_read_tensor(reader, name, "bias", SB_OPTIONAL, 1, width));
    return norm;
}

sb_norm sb_read_unbiased_norm(sb_reader *reader, const char *name, float epsilon, uint32_t width) {
    const sb_norm norm = sb_read_norm(reader, name, SB_NORM_RMS, epsilon, width);
    sb_require(reader, !norm.bias, SAMEBITS_ERROR_UNSUPPORTED, "a bias on the norm %s%s is not supported",
               reader->scope.text, name);
    return norm;
}

sb_id sb_read_table(sb_reader *reader, const char *name, uint32_t columns, uint32_t *rows) {
    const sb_matrix *table = sb_read_tensor(reader, name, "weight", SB_REQUIRED, 0, columns);
    *rows = table ? table->rows : 1;
    return sb_keep_matrix(reader, table, false);
}

void sb_read_position_table(sb_reader *reader, sb_text_model *model) {
    uint32_t positions;
    model->tables[SB_BY_POSITION] = sb_read_table(reader, "position_embd", model->width, &positions);
    model->trained_context = SB_MIN(model->trained_context, positions);
    model->context_is_fixed = true;
}

sb_product sb_read_output(sb_reader *reader, const sb_text_model *model) {
    const sb_id token_table = model->tables[SB_BY_TOKEN];
    if (sb_find_weight(reader, "output"))
        return sb_read_linear(reader, "output", model->vocabulary, model->width);
    if (token_table && !model->embeds_only)
        reader->weights->items[token_table - 1].multiplied = true;
    return (sb_product){.matrix = token_table};
}

void sb_skip_tensors(sb_reader *reader, const char *prefix) {
    const sb_tensor *tensor;
    for (size_t i = 0; (tensor = sb_source_tensor_at(reader->source, i)) != NULL; i++)
        if (sb_starts_with(tensor->name, prefix))
            reader->used[reader->used_count++] = tensor;
}

static int by_address(const void *left, const void *right) {
    const uintptr_t a = (uintptr_t) * (const sb_tensor *const *)left;
    const uintptr_t b = (uintptr_t) * (const sb_tensor *const *)right;
    return SB_COMPARE(a, b);
}

sb_status sb_reader_finish(sb_reader *reader) {
    qsort(reader->used, reader->used_count, sizeof(const sb_tensor *), by_address);
    const sb_tensor *tensor;
    for (size_t i = 0; (tensor = sb_source_tensor_at(reader->source, i)) != NULL; i++) {
        const bool read =
            bsearch(&tensor, reader->used, reader->used_count, sizeof(const sb_tensor *), by_address);
        sb_require(reader, read, SAMEBITS_ERROR_UNSUPPORTED, "tensor %s has no place in this %s model",
                   tensor->name, reader->architecture);
    }
    free(reader->used);
    return reader->status;
}
