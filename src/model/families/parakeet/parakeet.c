#include "model/families/parakeet/parakeet.h"

#include "base/sizes.h"
#include "model/blocks/self_attention.h"
#include "num/precise.h"

static sb_id linear(sb_builder *builder, sb_input input, sb_product product, sb_activation activation,
                    sb_id residual) {
    product.activation = activation;
    product.residual = residual;
    return sb_linear(builder, input, product);
}

static sb_id activate(sb_builder *builder, sb_id input, sb_activation activation, sb_id residual) {
    return sb_activate_rows(builder, (sb_activate_op){input, activation, .residual = residual});
}

static sb_id subsample(const sb_parakeet *model, sb_builder *builder, sb_id pixels) {
    const sb_axis halving = {.taps = 3, .stride = 2, .padding = 1};
    sb_picture picture = {.line = model->sizes.mel_bins};
    sb_label(builder, "subsampling");
    for (; picture.shift < SB_PARAKEET_HALVINGS; picture.shift++, picture.line /= 2) {
        sb_depthwise_op op = model->halvings[picture.shift];
        op.input = pixels;
        op.taps = (sb_taps){.input = picture, .y = halving, .x = halving};
        op.activation = picture.shift ? SB_IDENTITY : SB_RELU;
        pixels = sb_depthwise(builder, op);
        if (picture.shift)
            pixels =
                linear(builder, (sb_input){.rows = pixels}, model->mixings[picture.shift], SB_RELU, SB_NONE);
    }
    const sb_taps whole_line = {.input = picture, .x = {.taps = picture.line, .stride = picture.line}};
    return sb_conv(builder, pixels, whole_line, model->flattening);
}

static sb_id stride_twice(const sb_parakeet *model, sb_builder *builder, sb_id frames) {
    sb_label(builder, "subsampling");
    for (uint32_t i = 0; i < SB_COUNT(model->stridings); i++)
        frames = sb_conv(builder, frames,
                         (sb_taps){.input.shift = i, .y = {SB_GIGAAM_TAPS, 2, SB_GIGAAM_TAPS / 2}},
                         model->stridings[i]);
    return frames;
}

/* A gated depthwise convolution with one tap of 1 is a product of elements. */
static sb_id multiply(sb_builder *builder, sb_id ones, uint32_t width, sb_id left, sb_id right) {
    return sb_depthwise(builder,
                        (sb_depthwise_op){.input = left, .gate = right, .channels = width, .weights = ones});
}

/* `turns` has each row's cosines and sines in place of the tables. */
static sb_id attend_rotated(sb_builder *builder, const sb_conformer_block *block, sb_rotation turns,
                            sb_attention_op attention, sb_id rows) {
    const sb_id normal = sb_record_norm(builder, block->attention_norm, rows);
    const sb_id along =
        multiply(builder, turns.ones, attention.heads * attention.head_width, normal, turns.cosines);
    const sb_id rotated = linear(builder, (sb_input){.rows = normal, .gate = turns.sines},
                                 (sb_product){.matrix = turns.swap}, SB_IDENTITY, along);
    sb_product parts[] = {block->query_key_value[0], block->query_key_value[1]};
    sb_linears(builder, (sb_input){.rows = rotated}, parts, 2);
    attention.queries = parts[0].output;
    attention.keys = parts[1].output;
    attention.values = sb_linear(builder, (sb_input){.rows = normal}, block->query_key_value[2]);
    const sb_id mixed = sb_attention(builder, attention);
    return linear(builder, (sb_input){.rows = mixed}, block->attention_output, SB_IDENTITY, rows);
}

static sb_id attend(sb_builder *builder, const sb_conformer_block *block, sb_relative_op relative,
                    sb_attention_op attention, sb_id rows) {
    sb_product parts[] = {block->query_key_value[0], block->query_key_value[1], block->query_key_value[2]};
    sb_linears(builder, (sb_input){.rows = rows, .norm = block->attention_norm}, parts, 3);
    attention.queries = relative.queries = parts[0].output;
    attention.keys = parts[1].output;
    attention.values = parts[2].output;
    relative.shift = block->position_shift;
    attention.scores = sb_relative_scores(builder, relative);
    const sb_id mixed = sb_attention(builder, attention);
    return linear(builder, (sb_input){.rows = mixed}, block->attention_output, SB_IDENTITY, rows);
}

static sb_id convolve(sb_builder *builder, const sb_conformer_block *block, const sb_parakeet_sizes *sizes,
                      sb_id rows) {
    const uint32_t kernel = sizes->kernel, halvings = (uint32_t)__builtin_ctz(sb_parakeet_subsampling(sizes));
    sb_product parts[] = {block->value_gate[0], block->value_gate[1]};
    parts[1].activation = SB_SIGMOID;
    sb_linears(builder, (sb_input){.rows = rows, .norm = block->convolution_norm}, parts, 2);
    sb_depthwise_op op = block->depthwise;
    op.input = parts[0].output;
    op.gate = parts[1].output;
    op.taps = (sb_taps){.input.shift = halvings, .y = {.taps = kernel, .padding = kernel / 2}};
    op.activation = block->depthwise_norm.kind ? SB_IDENTITY : SB_SILU;
    sb_id mixed = sb_depthwise(builder, op);
    if (block->depthwise_norm.kind)
        mixed = activate(builder, sb_record_norm(builder, block->depthwise_norm, mixed), SB_SILU, SB_NONE);
    return linear(builder, (sb_input){.rows = mixed}, block->convolution_output, SB_IDENTITY, rows);
}

sb_parakeet_encoder sb_parakeet_record_encoder(const sb_parakeet *model, uint32_t reach,
                                               sb_builder *builder) {
    const sb_parakeet_sizes *sizes = &model->sizes;
    const bool rotates = sb_is_gigaam(sizes);
    sb_parakeet_encoder encoder = {
        .distances = rotates ? SB_NONE : sb_fixed_rows(builder, sizes->width, 2 * reach - 1)};
    sb_id tables[SB_MAX_LAYERS] = {0};
    sb_label(builder, "distances");
    for (uint32_t i = 0; i < sizes->layers && !rotates; i++)
        tables[i] = sb_keep(
            builder, sb_linear(builder, (sb_input){.rows = encoder.distances}, model->blocks[i].positions));
    encoder.first_op = builder->program->op_count;

    sb_attention_op attention =
        sb_plain_heads(sizes->heads, sizes->width / sizes->heads, SB_ATTEND_BIDIRECTIONAL);
    attention.cache = sb_add_cache(builder, 0);
    encoder.mel = rotates ? sb_host_pixels(builder, sizes->mel_bins, SB_GIGAAM_SUBSAMPLING)
                          : sb_host_greys(builder, SB_PARAKEET_SUBSAMPLING * sizes->mel_bins);
    sb_id rows = (rotates ? stride_twice : subsample)(model, builder, encoder.mel);
    sb_rotation turns = model->rotation;
    if (rotates) {
        turns.cosines = sb_gather(builder, (sb_gather_op){.table = turns.cosines, .index = SB_BY_POSITION});
        turns.sines = sb_gather(builder, (sb_gather_op){.table = turns.sines, .index = SB_BY_POSITION});
    }
    for (uint32_t i = 0; i < sizes->layers; i++) {
        const sb_conformer_block *block = &model->blocks[i];
        const sb_relative_op relative = {.table = tables[i], .heads = sizes->heads, .reach = reach};
        sb_label_layer(builder, "block", i, NULL);
        rows = sb_record_feed_forward(builder, block->first, rows);
        rows = rotates ? attend_rotated(builder, block, turns, attention, rows)
                       : attend(builder, block, relative, attention, rows);
        rows = convolve(builder, block, sizes, rows);
        rows = sb_record_feed_forward(builder, block->second, rows);
        rows = sb_record_norm(builder, block->last_norm, rows);
    }
    sb_label(builder, "head");
    encoder.states = sb_keep(builder, rows);
    encoder.head = sb_keep(builder, sb_linear(builder, (sb_input){.rows = rows}, model->head));
    return encoder;
}

uint64_t sb_conformer_frequency(uint32_t base, uint32_t part, uint32_t whole) {
    return (uint64_t)(sb_precise_exp2(-sb_precise_log2(base) * part / whole) / SB_TWO_PI * 0x1p64);
}

/* A row's distance is that from the key forward to the query. */
void sb_parakeet_distances(uint32_t width, uint32_t reach, float *rows, size_t stride) {
    for (uint32_t column = 0; column < width; column += 2) {
        const uint64_t frequency = sb_conformer_frequency(10000, column, width);
        for (uint32_t distance = 0; distance < reach; distance++) {
            const uint32_t phase = sb_rope_phase(frequency, distance);
            float *behind = rows + (reach - 1 - distance) * stride + column;
            float *ahead = rows + (reach - 1 + distance) * stride + column;
            behind[0] = sb_flush(sb_sine(phase));
            ahead[0] = sb_flush(-behind[0]);
            ahead[1] = behind[1] = sb_flush(sb_cosine(phase));
        }
    }
}

/* A state is two buffers: the output, and the cell. */
static void lstm_step(const sb_parakeet *model, sb_builder *builder, sb_lstm_layer layer, sb_id input,
                      const sb_id *state, sb_id *next_state) {
    const uint32_t width = model->sizes.lstm_width;
    sb_id gates[SB_LSTM_GATES];
    sb_linears(builder, (sb_input){.rows = state[0]}, layer.of_state, SB_LSTM_GATES);
    for (size_t i = 0; i < SB_LSTM_GATES; i++)
        layer.of_input[i].residual = layer.of_state[i].output;
    sb_linears(builder, (sb_input){.rows = input}, layer.of_input, SB_LSTM_GATES);
    for (size_t i = 0; i < SB_LSTM_GATES; i++)
        gates[i] = activate(builder, layer.of_input[i].output, i == SB_LSTM_CANDIDATE ? SB_TANH : SB_SIGMOID,
                            SB_NONE);
    const sb_id kept = multiply(builder, model->ones, width, gates[SB_LSTM_FORGET], state[1]);
    const sb_id added = multiply(builder, model->ones, width, gates[SB_LSTM_INPUT], gates[SB_LSTM_CANDIDATE]);
    next_state[1] = sb_keep(builder, activate(builder, kept, SB_IDENTITY, added));
    const sb_id squashed = activate(builder, next_state[1], SB_TANH, SB_NONE);
    next_state[0] = sb_keep(builder, multiply(builder, model->ones, width, gates[SB_LSTM_OUTPUT], squashed));
}

sb_parakeet_decoder sb_parakeet_record_decoder(const sb_parakeet *model, sb_builder *builder) {
    const sb_parakeet_sizes *sizes = &model->sizes;
    sb_parakeet_decoder decoder = {.frames = sb_host_rows(builder, sizes->joint_width)};
    sb_id states[SB_COUNT(decoder.starts)] = {0}, next_states[SB_COUNT(states)] = {0};
    const size_t count = 2 * (size_t)sizes->lstm_layers, first_pick = builder->program->op_count;
    sb_label(builder, "predictor");
    const sb_id stand_in = sb_host_rows(builder, sizes->lstm_width);
    for (size_t i = 0; i < count; i++)
        states[i] = sb_pick(builder, stand_in, stand_in);
    for (size_t i = 0; i < count; i++)
        decoder.starts[i] = sb_keep(builder, activate(builder, states[i], SB_IDENTITY, SB_NONE));
    sb_id rows = sb_gather(builder, (sb_gather_op){.table = model->token_table, .index = SB_BY_TOKEN_TYPE});
    for (size_t i = 0; i < sizes->lstm_layers; i++) {
        lstm_step(model, builder, model->lstm[i], rows, states + 2 * i, next_states + 2 * i);
        rows = next_states[2 * i];
    }
    /* The picks read what later ops wrote in the step before, and those buffers exist only now. */
    for (size_t i = 0; i < count && builder->status == SAMEBITS_OK; i++)
        builder->program->ops[first_pick + i].pick =
            (sb_pick_op){next_states[i], decoder.starts[i], states[i]};
    sb_label(builder, "joint");
    rows = linear(builder, (sb_input){.rows = rows}, model->prediction, SB_IDENTITY, decoder.frames);
    rows = activate(builder, rows, SB_RELU, SB_NONE);
    decoder.logits = sb_keep(builder, sb_linear(builder, (sb_input){.rows = rows}, model->joint));
    return decoder;
}
