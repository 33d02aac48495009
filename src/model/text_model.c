/* Reads a text model through its family, and records its forward pass block by block. */
#include "base/sizes.h"
#include "model/blocks/encoder.h"
#include "model/blocks/streams.h"
#include "model/embedding.h"
#include "model/family.h"

#include <stdlib.h>

sb_status sb_find_text_family(const sb_source *source, const sb_family **family, sb_error *error) {
    sb_text name;
    SB_TRY(sb_source_text(source, "general.architecture", SB_REQUIRED, &name, error));
    *family = sb_family_named(name);
    if (*family && (*family)->read)
        return SAMEBITS_OK;
    char supported[512] = "";
    for (size_t i = 0; sb_family_at(i); i++)
        if (sb_family_at(i)->read)
            sb_list_append(supported, sizeof supported, sb_family_at(i)->architecture);
    return SB_FAIL(error, UNSUPPORTED, "%s: architecture '%.*s' is not supported; these are: %s",
                   sb_source_path(source), (int)SB_MIN(name.length, 64), name.bytes, supported);
}

/* Every family states these under the same keys. */
static void read_sizes(sb_reader *reader, sb_text_model *model) {
    const uint32_t layer_count = sb_read_count(reader, "block_count", 0, SB_MAX_LAYERS);
    model->width = sb_read_count(reader, "embedding_length", 0, SB_MAX_WIDTH);
    model->trained_context = sb_read_count(reader, "context_length", 0, INT32_MAX);
    model->layers = sb_read_allocate(reader, layer_count * sizeof *model->layers);
    model->layer_count = model->layers ? layer_count : 0;
}

/* A context that the caller stretched counts as the trained one. */
static void settle_context(sb_reader *reader, sb_text_model *model) {
    sb_positions *positions = &model->positions;
    const bool rescaled = sb_rope_is_rescaled(positions->choice);
    if (!positions->rope.pairs) {
        sb_require(reader, !rescaled, SAMEBITS_ERROR_ARGUMENT,
                   "it has no rotary positions; give no RoPE scaling");
        positions->choice.rule = 1;
    }
    if (rescaled)
        model->trained_context = positions->most_context;
    positions->most_context = SB_MAX(positions->most_context, model->trained_context);
}

sb_status sb_text_model_read(const sb_source *source, sb_rope_choice choice, sb_text_model *model,
                             sb_error *error) {
    *model = (sb_text_model){.positions.choice = choice};
    SB_TRY(sb_find_text_family(source, &model->family, error));
    sb_reader reader;
    SB_TRY(sb_reader_begin(&reader, source, model->family->architecture, &model->weights, error));
    model->embeds_only = model->family->embeds_only || sb_source_value(source, SB_KEY_NO_OUTPUT);
    reader.positions = &model->positions;
    read_sizes(&reader, model);
    if (!model->family->embeds_only)
        sb_read_logit_scorer(&reader, model);
    model->family->read(&reader, model);
    settle_context(&reader, model);
    return sb_reader_finish(&reader);
}

sb_status sb_text_model_split(const sb_source *source, sb_text_model *model, sb_error *error) {
    bool is_wanted = false;
    SB_TRY(sb_source_bool(source, SB_KEY_SPLIT_WEIGHTS, SB_OPTIONAL, &is_wanted, error));
    /* A gather would read only a tied table's leading part. An adapter's matrix views no tensor. */
    for (sb_id id = (sb_id)model->weights.count; is_wanted && id; id--)
        if (id != model->tables[SB_BY_TOKEN] && sb_weight_of(&model->weights, id)->matrix.tensor)
            SB_TRY(sb_weights_split(&model->weights, id, error));
    return SAMEBITS_OK;
}

void sb_text_model_free(sb_text_model *model) {
    sb_weights_free(&model->weights);
    free(model->ngrams);
    free(model->layer_inputs);
    model->ngrams = model->layer_inputs = NULL;
    for (; model->layer_count; model->layer_count--) {
        free(model->layers[model->layer_count - 1].mixer);
        free(model->layers[model->layer_count - 1].feed_forward);
    }
    free(model->mtp.layer.mixer);
    free(model->mtp.layer.feed_forward);
    model->mtp.layer = (sb_layer){0};
    free(model->layers);
    model->layers = NULL;
}

static sb_id record_embedding(const sb_text_model *model, sb_builder *builder) {
    static const sb_index addends[] = {SB_BY_TOKEN_TYPE, SB_BY_POSITION};
    sb_label(builder, "embedding");
    sb_id rows = sb_gather(builder, (sb_gather_op){model->tables[SB_BY_TOKEN], .scale = model->token_scale});
    for (size_t i = 0; i < SB_COUNT(addends); i++)
        if (model->tables[addends[i]])
            rows = sb_gather(builder, (sb_gather_op){model->tables[addends[i]], addends[i], .addend = rows});
    return sb_record_stream_copies(&model->output_streams, builder,
                                   sb_record_norm(builder, model->embedding_norm, rows));
}

static sb_id record_block(const sb_block *block, uint32_t layer, sb_builder *builder, sb_id rows) {
    sb_label_layer(builder, "layer", layer, block->name);
    return sb_record_norm(builder, block->post_norm, sb_record_on_streams(block, builder, rows));
}

static sb_id record_states(const sb_text_model *model, sb_builder *builder) {
    sb_id rows = record_embedding(model, builder);
    if (model->layer_inputs)
        builder->layer_inputs = model->layer_inputs->record(model->layer_inputs, builder, rows);
    for (uint32_t i = 0; i < model->layer_count; i++) {
        if (model->ngrams && i == model->ngram_layer)
            rows = record_block(model->ngrams, i, builder, rows);
        rows = record_block(model->layers[i].mixer, i, builder, rows);
        rows = record_block(model->layers[i].feed_forward, i, builder, rows);
        if (i < builder->layer_addend_count)
            rows = sb_activate_rows(builder, (sb_activate_op){rows, .residual = builder->layer_addends[i]});
    }
    sb_label(builder, "output");
    return rows;
}

sb_id sb_record_layers(const sb_text_model *model, sb_builder *builder) {
    return sb_record_stream_mixer(&model->output_streams, builder, record_states(model, builder), NULL);
}

static sb_text_pass record_pass(const sb_text_model *model, sb_builder *builder) {
    sb_text_pass pass = {.first_op = builder->program->op_count};
    pass.states = record_states(model, builder);
    const sb_input states = {.rows =
                                 sb_record_stream_mixer(&model->output_streams, builder, pass.states, NULL),
                             .norm = model->output_norm,
                             .outputs_only = true};
    pass.logits = sb_keep(builder, sb_linear(builder, states, model->output));
    pass.best_tokens = sb_keep(builder, sb_argmax(builder, pass.logits));
    pass.end_op = builder->program->op_count;
    return pass;
}

/* Turns a second recording into the long pass. A page holds the keys of one pass, so one cache serves both.
 */
static void lengthen(const sb_positions *positions, sb_program *program, sb_text_pass pass) {
    program->cache_count /= 2;
    for (sb_op *op = program->ops + pass.first_op; op < program->ops + pass.end_op; op++) {
        if (op->kind != SB_OP_ATTENTION)
            continue;
        sb_rope *rope = &op->attention.rope;
        op->attention.cache -= (sb_id)program->cache_count;
        if (memcmp(rope->frequencies, positions->rope.frequencies, sizeof rope->frequencies) == 0)
            *rope = positions->long_rope;
    }
}

sb_status sb_text_model_record(const sb_text_model *model, uint32_t context, sb_builder *builder,
                               sb_text_pass passes[SB_PASSES]) {
    passes[SB_FIRST_PASS] = record_pass(model, builder);
    if (context <= sb_first_pass_end(model))
        return builder->status;
    passes[SB_LONG_PASS] = record_pass(model, builder);
    SB_TRY(builder->status);
    lengthen(&model->positions, builder->program, passes[SB_LONG_PASS]);
    return SAMEBITS_OK;
}
