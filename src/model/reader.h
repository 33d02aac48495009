/* Reads a model's keys and tensors and checks their shapes. After a failure the calls do nothing and
 * return harmless values, so a family reads straight through. */
#ifndef SB_MODEL_READER_H
#define SB_MODEL_READER_H

#include "model/name.h"
#include "model/text_model.h"

#define SB_MAX_LAYERS 1024
#define SB_MAX_WIDTH (1U << 20)
#define SB_MAX_ROWS (1U << 24)

typedef struct sb_reader {
    const sb_source *source;
    const char *architecture;
    sb_weights *weights;
    struct sb_positions *positions; /* a text model's, for its RoPE to fill */
    const sb_tensor **used;
    size_t used_count;
    sb_name scope; /* goes before the names of tensors, as blk.7. does */
    sb_name stack; /* the latest numbered scope, up to its number */
    uint32_t layer_count, layers_before_stack;
    sb_status status;
    sb_error *error;
} sb_reader;

/* `architecture` is what the keys start with. Finishing fails for a tensor that nothing read, since ignoring
 * it would give wrong results, and returns the first failure. */
sb_status sb_reader_begin(sb_reader *reader, const sb_source *source, const char *architecture,
                          sb_weights *weights, sb_error *error);
sb_status sb_reader_finish(sb_reader *reader);

/* Fails with this message unless `condition` holds. */
void sb_require(sb_reader *reader, bool condition, sb_status status, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* These make the sb_value of a key that a forward pass takes for granted. */
/* clang-format off */
#define SB_FIXED_TEXT(key, text) {key, SB_VALUE_TEXT, false, 1, &(const sb_text){text, sizeof(text) - 1}}
#define SB_FIXED_U32(key, number) {key, SB_VALUE_U32, false, 1, &(const uint32_t){number}}
#define SB_FIXED_I32(key, number) {key, SB_VALUE_I32, false, 1, &(const int32_t){number}}
#define SB_FIXED_F32(key, number) {key, SB_VALUE_F32, false, 1, &(const float){number}}
#define SB_FIXED_BOOL(key, flag) {key, SB_VALUE_BOOL, false, 1, &(const uint8_t){flag}}
/* clang-format on */

/* Refuses a source that has another value under this one's key. A missing key is taken to agree. */
sb_status sb_check_fixed_key(const sb_source *source, const sb_value *fixed, sb_error *error);

/* Keys follow the architecture's name. A fallback of 0 makes a count required. */
uint32_t sb_read_count(sb_reader *reader, const char *key, uint32_t fallback, uint32_t most);
uint32_t sb_read_number(sb_reader *reader, const char *key, uint32_t fallback);
uint32_t sb_read_layer_count(sb_reader *reader, const char *key, uint32_t layer,
                             uint32_t most); /* or a list */
float sb_read_float(sb_reader *reader, const char *key, sb_need need, float fallback);
sb_text sb_read_text(sb_reader *reader, const char *key);
bool sb_read_flag(sb_reader *reader, const char *key, bool fallback);
const sb_value *sb_read_value(const sb_reader *reader, const char *key); /* NULL when it is missing */

/* Gives zeroed memory for free(), or NULL after any failure. */
void *sb_read_allocate(sb_reader *reader, size_t bytes);

/* Looks at NAME.weight without reading it. Gives NULL when it is missing. */
const sb_tensor *sb_find_weight(const sb_reader *reader, const char *name);

/* Gives NULL when the tensor is missing. If `rows` is 0, any number of rows fits. */
const sb_matrix *sb_read_tensor(sb_reader *reader, const char *name, const char *suffix, sb_need need,
                                uint32_t rows, uint32_t columns);

/* Adds a matrix of allocated floats, which the weights then own. After a failure they are freed at once. */
sb_id sb_keep_floats(sb_reader *reader, float *values, uint32_t rows, uint32_t columns, bool multiplied);

/* These add a tensor that has been read, or NULL, to the model's weights. */
sb_id sb_keep_matrix(sb_reader *reader, const sb_matrix *matrix, bool multiplied);
sb_id sb_keep_vector(sb_reader *reader, const sb_matrix *row);

/* Adds a vector that repeats a row, or a 1 if that is NULL, and multiplies it by `scale`. */
sb_id sb_keep_scaled_vector(sb_reader *reader, const sb_matrix *row, uint32_t length, float scale);

/* These read NAME.weight and, where the file has it, NAME.bias. */
sb_product sb_read_linear(sb_reader *reader, const char *name, uint32_t rows, uint32_t columns);
sb_norm sb_read_norm(sb_reader *reader, const char *name, sb_norm_kind kind, float epsilon, uint32_t width);
sb_norm sb_read_unbiased_norm(sb_reader *reader, const char *name, float epsilon, uint32_t width); /* RMS */

/* Reads one stored layer as `count` products, with these numbers of rows. */
void sb_read_fused_linears(sb_reader *reader, const char *name, const uint32_t *rows, uint32_t columns,
                           sb_product *products, uint32_t count);

/* Reads two products, which llama.cpp's converter joins for some models and leaves apart for others. */
void sb_read_linear_pair(sb_reader *reader, const char *joined, const char *const names[2],
                         const uint32_t rows[2], uint32_t columns, sb_product products[2]);

/* Reads a depthwise convolution, which has a row for each channel, as a vector of [tap][channel]. */
sb_id sb_read_taps(sb_reader *reader, const char *name, uint32_t channels, uint32_t taps);

/* Reads NAME.weight, in which two products take turns: `count` times, each has so many rows. */
void sb_read_alternating_linears(sb_reader *reader, const char *name, uint32_t count, uint32_t rows,
                                 uint32_t columns, sb_product products[2]);

/* Reads NAME.weight, which stacks `count` matrices of this shape, and NAME.bias where the file has it. */
sb_product sb_read_stack(sb_reader *reader, const char *name, uint32_t count, uint32_t rows,
                         uint32_t columns);

/* Reads NAME.weight as a table to gather from, and gives its number of rows in `rows`. */
sb_id sb_read_table(sb_reader *reader, const char *name, uint32_t columns, uint32_t *rows);

/* Reads learned positions, whose number limits the model's context. */
void sb_read_position_table(sb_reader *reader, sb_text_model *model);

/* Reads the output layer, which is the token table where the file has no other. */
sb_product sb_read_output(sb_reader *reader, const sb_text_model *model);

/* Passes over the tensors with this prefix, which belong to another part of the model. */
void sb_skip_tensors(sb_reader *reader, const char *prefix);

#endif
