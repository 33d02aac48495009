/* Reads Parakeet's weights, and folds its constant factors, batch norms and query biases into them. */
#include "model/families/parakeet/parakeet.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "model/blocks/conv_weights.h"
#include "model/reader.h"

#include <stdlib.h>

#define NORM_EPSILON 1e-5f

static bool is_well(const sb_reader *reader) {
    return reader->status == SAMEBITS_OK;
}

/* Gives a vector of `fill` to an id that has none. Returns its values, or NULL after a failure. */
static float *vector_at(sb_reader *reader, sb_id *id, uint32_t length, float fill) {
    const bool is_new = !*id;
    if (is_new && is_well(reader))
        reader->status = sb_weights_add_floats(reader->weights, NULL, length, id, reader->error);
    float *values = is_well(reader) ? reader->weights->items[*id - 1].values : NULL;
    for (uint32_t i = 0; values && is_new && i < length; i++)
        values[i] = fill;
    return values;
}

/* Reads a whole tensor as one vector. A missing optional one gives zeros. */
static float *read_vector(sb_reader *reader, const char *name, const char *suffix, sb_need need,
                          uint32_t rows, uint32_t columns, sb_id *id) {
    const sb_matrix *matrix = sb_read_tensor(reader, name, suffix, need, rows, columns);
    sb_id unused = SB_NONE;
    float *values = vector_at(reader, id ? id : &unused, rows * columns, 0);
    for (uint32_t row = 0; values && matrix && row < rows; row++)
        sb_matrix_floats(matrix, row, values + (size_t)row * columns);
    for (uint32_t i = 0; values && i < rows * columns; i++)
        values[i] = sb_flush(values[i]);
    return values;
}

static void scale_vector(float *values, uint32_t length, float factor) {
    for (uint32_t i = 0; values && i < length; i++)
        values[i] = sb_flush(values[i] * factor);
}

/* Cuts a matrix, with the bias of this name unless that is NULL, into products of equal height. */
static void split(sb_reader *reader, const sb_matrix *matrix, const char *bias_name, sb_product *products,
                  uint32_t count) {
    const uint32_t rows = matrix->rows / count;
    const float *bias =
        bias_name ? read_vector(reader, bias_name, "bias", SB_OPTIONAL, 1, matrix->rows, NULL) : NULL;
    for (uint32_t i = 0; i < count && is_well(reader); i++) {
        const sb_matrix slice = sb_matrix_slice(matrix, i * rows, rows);
        products[i].matrix = sb_keep_matrix(reader, &slice, true);
        if (bias && is_well(reader))
            reader->status = sb_weights_add_floats(reader->weights, bias + i * rows, rows, &products[i].bias,
                                                   reader->error);
    }
}

/* A convolution of one tap is stored with rows of one value, unless it is quantized. */
static void read_pointwise(sb_reader *reader, const char *name, uint32_t rows, uint32_t columns,
                           sb_product *products, uint32_t count) {
    const sb_tensor *tensor = sb_find_weight(reader, name);
    const uint32_t stored_columns = tensor && tensor->matrix.columns > 1 ? columns : 1;
    const sb_matrix *stored = sb_read_tensor(reader, name, "weight", SB_REQUIRED,
                                             count * rows * (columns / stored_columns), stored_columns);
    if (!stored)
        return;
    if (stored_columns > 1) {
        split(reader, stored, name, products, count);
        return;
    }
    sb_require(reader, SB_HAS(stored->encoding->layout, SB_WIDE_GROUPS), SAMEBITS_ERROR_UNSUPPORTED,
               "tensor %s%s.weight must be stored as floats", reader->scope.text, name);
    sb_matrix matrix = sb_matrix_of(stored->encoding, count * rows, columns, stored->data);
    matrix.mapped = stored->mapped;
    split(reader, &matrix, name, products, count);
}

static sb_depthwise_op read_depthwise(sb_reader *reader, const char *name, uint32_t channels, uint32_t lines,
                                      uint32_t line_taps, const float *scales) {
    sb_depthwise_op op = {.channels = channels,
                          .weights = sb_read_depthwise(reader, name, channels, lines, line_taps, scales)};
    read_vector(reader, name, "bias", SB_OPTIONAL, 1, channels, &op.bias);
    return op;
}

static void read_flattening(sb_reader *reader, sb_parakeet *model) {
    const sb_parakeet_sizes *sizes = &model->sizes;
    const uint32_t bins = sizes->mel_bins / SB_PARAKEET_SUBSAMPLING;
    const float factor = sizes->scales_input ? sb_sqrt((float)sizes->width) : 1;
    sb_product *product = &model->flattening;
    *product =
        sb_read_convolution(reader, "out", sizes->width, sizes->channels, bins, sizes->channels * bins);
    scale_vector(vector_at(reader, &product->bias, sizes->width, 0), sizes->width, factor);
    if (!is_well(reader))
        return;
    const sb_weight *weight = sb_weight_of(reader->weights, product->matrix);
    scale_vector(weight->owned, weight->matrix.rows * weight->matrix.columns, factor);
}

static void read_subsampling(sb_reader *reader, sb_parakeet *model) {
    static const char *const names[SB_PARAKEET_HALVINGS][2] = {
        {"conv.0"}, {"conv.2", "conv.3"}, {"conv.5", "conv.6"}};
    const uint32_t channels = model->sizes.channels;
    reader->scope = sb_name_of("enc.pre_encode.");
    for (uint32_t i = 0; i < SB_PARAKEET_HALVINGS; i++) {
        model->halvings[i] = read_depthwise(reader, names[i][0], channels, 3, 3, NULL);
        if (i)
            read_pointwise(reader, names[i][1], channels, channels, &model->mixings[i], 1);
    }
    read_flattening(reader, model);
}

static void read_stridings(sb_reader *reader, sb_parakeet *model) {
    const sb_parakeet_sizes *sizes = &model->sizes;
    for (uint32_t i = 0; i < SB_COUNT(model->stridings); i++) {
        model->stridings[i] =
            sb_read_convolution(reader, sb_name_of("enc.pre_encode.conv.%u", 2 * i).text, sizes->width,
                                i ? sizes->width : sizes->mel_bins, SB_GIGAAM_TAPS, SB_GIGAAM_TAPS);
        model->stridings[i].activation = SB_RELU;
    }
}

/* Adds a matrix of zeros, and returns its values, or NULL after a failure. */
static float *add_matrix(sb_reader *reader, uint32_t rows, uint32_t columns, bool multiplied, sb_id *id) {
    float *values = sb_read_allocate(reader, (size_t)rows * columns * sizeof *values);
    *id = sb_keep_floats(reader, values, rows, columns, multiplied);
    return *id ? values : NULL;
}

static void make_rotation(sb_reader *reader, sb_parakeet *model) {
    const uint32_t width = model->sizes.width, half = width / model->sizes.heads / 2;
    const uint32_t positions = SB_WINDOW_FRAMES / SB_GIGAAM_SUBSAMPLING;
    float *cosines = add_matrix(reader, positions, width, false, &model->rotation.cosines);
    float *sines = add_matrix(reader, positions, width, false, &model->rotation.sines);
    float *swap = add_matrix(reader, width, width, true, &model->rotation.swap);
    vector_at(reader, &model->rotation.ones, sb_depthwise_tap_floats(width), 1);
    for (size_t column = 0; cosines && sines && swap && column < width; column++) {
        const bool is_first = column / half % 2 == 0;
        const uint64_t frequency =
            sb_conformer_frequency(model->sizes.rotary_base, (uint32_t)column % half, half);
        swap[column * width + (is_first ? column + half : column - half)] = is_first ? -1 : 1;
        for (uint32_t position = 0; position < positions; position++) {
            cosines[(size_t)position * width + column] =
                sb_flush(sb_cosine(sb_rope_phase(frequency, position)));
            sines[(size_t)position * width + column] = sb_flush(sb_sine(sb_rope_phase(frequency, position)));
        }
    }
}

/* GigaAM's checkpoints keep the taper and the filters that they were trained with. */
static void read_front_end(sb_reader *reader, sb_parakeet *model) {
    const sb_parakeet_sizes *sizes = &model->sizes;
    model->mel =
        sb_mel_create(sb_is_gigaam(sizes) ? SB_MEL_GIGAAM : SB_MEL_PARAKEET, sizes->mel_bins, reader->error);
    reader->status = model->mel ? reader->status : SAMEBITS_ERROR_MEMORY;
    if (!sb_is_gigaam(sizes) || !sb_source_tensor(reader->source, "frontend.window"))
        return;
    const float *taper = read_vector(reader, "frontend", "window", SB_REQUIRED, 1, SB_GIGAAM_POINTS, NULL);
    const float *filters = read_vector(reader, "frontend", "mel_filterbank", SB_REQUIRED, sizes->mel_bins,
                                       SB_GIGAAM_POINTS / 2 + 1, NULL);
    sb_require(reader, is_well(reader) && sb_mel_adopt(model->mel, taper, filters), SAMEBITS_ERROR_FILE,
               "the tensors frontend.window and frontend.mel_filterbank are no taper and triangles");
}

static sb_norm read_norm(sb_reader *reader, const char *name, uint32_t width) {
    return sb_read_norm(reader, name, SB_NORM_LAYER, NORM_EPSILON, width);
}

/* Halving the second product's input and bias is exact, whatever its encoding. */
static sb_feed_forward read_feed_forward(sb_reader *reader, const sb_parakeet_sizes *sizes, const char *norm,
                                         const char *up, const char *down) {
    sb_feed_forward part = {.norm = read_norm(reader, norm, sizes->width)};
    part.hidden[0] = sb_read_linear(reader, up, sizes->hidden_width, sizes->width);
    part.hidden[0].activation = SB_SILU;
    part.down = sb_read_linear(reader, down, sizes->width, sizes->hidden_width);
    scale_vector(vector_at(reader, &part.down.bias, sizes->width, 0), sizes->width, 0.5f);
    sb_id halves = SB_NONE;
    float *scales = vector_at(reader, &halves, sizes->hidden_width, 0.5f);
    if (!scales)
        return part;
    sb_weight *matrix = &reader->weights->items[part.down.matrix - 1];
    const float *own = sb_vector_of(reader->weights, matrix->column_scales);
    for (uint32_t i = 0; own && i < sizes->hidden_width; i++)
        scales[i] = sb_flush(own[i] * 0.5f);
    matrix->column_scales = halves;
    return part;
}

/* Queries meet keys with the bias u, and positions with v. They take u at once, and v - u as a shift. */
static void read_attention(sb_reader *reader, const sb_parakeet_sizes *sizes, sb_conformer_block *block) {
    static const char *const names[] = {"attn.linear_q", "attn.linear_k", "attn.linear_v"};
    const uint32_t width = sizes->width, heads = sizes->heads;
    block->attention_norm = read_norm(reader, "norm_attn", width);
    for (size_t i = 0; i < 3; i++)
        block->query_key_value[i] = sb_read_linear(reader, names[i], width, width);
    block->attention_output = sb_read_linear(reader, "attn.linear_out", width, width);
    if (sb_is_gigaam(sizes))
        return;
    block->positions = sb_read_linear(reader, "attn.linear_pos", width, width);
    const float *u = read_vector(reader, "attn", "pos_bias_u", SB_REQUIRED, heads, width / heads, NULL);
    float *v =
        read_vector(reader, "attn", "pos_bias_v", SB_REQUIRED, heads, width / heads, &block->position_shift);
    float *bias = vector_at(reader, &block->query_key_value[0].bias, width, 0);
    for (uint32_t i = 0; u && v && bias && i < width; i++) {
        bias[i] = sb_flush(bias[i] + u[i]);
        v[i] = sb_flush(v[i] - u[i]);
    }
}

static void read_convolution(sb_reader *reader, const sb_parakeet_sizes *sizes, sb_conformer_block *block) {
    const uint32_t width = sizes->width;
    block->convolution_norm = read_norm(reader, "norm_conv", width);
    read_pointwise(reader, "conv.pointwise1", width, width, block->value_gate, 2);
    read_pointwise(reader, "conv.pointwise2", width, width, &block->convolution_output, 1);
    if (sb_is_gigaam(sizes)) {
        block->depthwise = read_depthwise(reader, "conv.depthwise", width, 1, sizes->kernel, NULL);
        block->depthwise_norm = read_norm(reader, "conv.ln", width);
        return;
    }
    float *scales = read_vector(reader, "conv.bn", "weight", SB_REQUIRED, 1, width, NULL);
    const float *offsets = read_vector(reader, "conv.bn", "bias", SB_REQUIRED, 1, width, NULL);
    const float *means = read_vector(reader, "conv.bn", "running_mean", SB_REQUIRED, 1, width, NULL);
    const float *variances = read_vector(reader, "conv.bn", "running_var", SB_REQUIRED, 1, width, NULL);
    for (uint32_t i = 0; scales && variances && i < width; i++) {
        sb_require(reader, variances[i] >= 0 && sb_is_finite(variances[i]), SAMEBITS_ERROR_FILE,
                   "tensor %sconv.bn.running_var holds a value that is no variance", reader->scope.text);
        scales[i] *= sb_rsqrt(variances[i] + NORM_EPSILON);
    }
    block->depthwise = read_depthwise(reader, "conv.depthwise", width, 1, sizes->kernel, scales);
    float *bias = vector_at(reader, &block->depthwise.bias, width, 0);
    for (uint32_t i = 0; bias && scales && offsets && means && i < width; i++)
        bias[i] = sb_flush(sb_fma(bias[i] - means[i], scales[i], offsets[i]));
}

static void read_block(sb_reader *reader, const sb_parakeet_sizes *sizes, sb_conformer_block *block) {
    block->first = read_feed_forward(reader, sizes, "norm_ff1", "ff1.linear1", "ff1.linear2");
    read_attention(reader, sizes, block);
    read_convolution(reader, sizes, block);
    block->second = read_feed_forward(reader, sizes, "norm_ff2", "ff2.linear1", "ff2.linear2");
    block->last_norm = read_norm(reader, "norm_out", sizes->width);
}

static void read_transducer(sb_reader *reader, sb_parakeet *model) {
    const sb_parakeet_sizes *sizes = &model->sizes;
    const uint32_t width = sizes->lstm_width;
    uint32_t tokens;
    model->token_table = sb_read_table(reader, "pred.embed", width, &tokens);
    sb_require(reader, tokens == sizes->vocabulary, SAMEBITS_ERROR_FILE,
               "tensor pred.embed.weight has %u rows for %u tokens", tokens, sizes->vocabulary);
    for (uint32_t i = 0; i < sizes->lstm_layers; i++) {
        const sb_name name = sb_name_of("pred.lstm.%u", i);
        const sb_matrix *of_input =
            sb_read_tensor(reader, name.text, "Wx", SB_REQUIRED, SB_LSTM_GATES * width, width);
        const sb_matrix *of_state =
            sb_read_tensor(reader, name.text, "Wh", SB_REQUIRED, SB_LSTM_GATES * width, width);
        if (!of_input || !of_state)
            return;
        split(reader, of_input, name.text, model->lstm[i].of_input, SB_LSTM_GATES);
        split(reader, of_state, NULL, model->lstm[i].of_state, SB_LSTM_GATES);
    }
    vector_at(reader, &model->ones, sb_depthwise_tap_floats(width), 1);
    model->head = sb_read_linear(reader, "joint.enc", sizes->joint_width, sizes->width);
    model->prediction = sb_read_linear(reader, "joint.pred", sizes->joint_width, width);
    model->joint =
        sb_read_linear(reader, "joint.out", sizes->vocabulary + sizes->duration_count, sizes->joint_width);
}

sb_status sb_parakeet_read(const sb_source *source, sb_parakeet *model, sb_error *error) {
    const sb_parakeet_sizes *sizes = &model->sizes;
    SB_TRY(sb_parakeet_get_sizes(source, &model->sizes, error));
    SB_TRY_MEMORY(model->blocks = sb_allocate(sizes->layers, sizeof *model->blocks, error));
    sb_reader reader;
    SB_TRY(sb_reader_begin(&reader, source, sb_is_gigaam(sizes) ? "stt.gigaam" : "stt.parakeet",
                           &model->weights, error));
    read_front_end(&reader, model);
    (sb_is_gigaam(sizes) ? read_stridings : read_subsampling)(&reader, model);
    if (sb_is_gigaam(sizes))
        make_rotation(&reader, model);
    for (uint32_t i = 0; i < sizes->layers; i++) {
        reader.scope = sb_name_of("enc.blocks.%u.", i);
        read_block(&reader, sizes, &model->blocks[i]);
    }
    reader.scope = (sb_name){""};
    if (sizes->lstm_layers)
        read_transducer(&reader, model);
    else
        read_pointwise(&reader, "head.ctc", sizes->vocabulary, sizes->width, &model->head, 1);
    return sb_reader_finish(&reader);
}

void sb_parakeet_free(sb_parakeet *model) {
    sb_weights_free(&model->weights);
    free(model->blocks);
    free(model->mel);
}
