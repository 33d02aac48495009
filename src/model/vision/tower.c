/* Reads a tower through its kind, and records its pass. */
#include "base/sizes.h"
#include "model/family.h"
#include "model/vision/parts.h"

#include <stdlib.h>

#define MOST_WIDTH (1U << 14)
#define MOST_PATCH_SIDE 256

static const sb_tower_kind *const kinds[] = {&sb_idefics3_tower, &sb_qwen3_tower, &sb_gemma3_tower,
                                             &sb_gemma4_tower, &sb_gemma4_unified_tower};

static sb_status find_kind(const sb_source *source, sb_tower *tower, sb_error *error) {
    const sb_text architecture = sb_architecture_of(source);
    if (!sb_text_equals(architecture, SB_TOWER_ARCHITECTURE))
        return SB_FAIL(error, ARGUMENT, "%s is no mmproj file: its architecture is '%.*s', and not 'clip'",
                       sb_source_path(source), (int)SB_MIN(architecture.length, 64), architecture.bytes);
    sb_text projector = sb_text_of("");
    SB_TRY(sb_source_text(source, "clip.vision.projector_type", SB_OPTIONAL, &projector, error));
    SB_TRY(sb_source_text(source, SB_KEY_PROJECTOR, SB_OPTIONAL, &projector, error));
    char supported[128] = "";
    for (size_t i = 0; i < SB_COUNT(kinds); i++) {
        tower->kind = kinds[i];
        if (sb_text_equals(projector, kinds[i]->projector))
            return SAMEBITS_OK;
        sb_list_append(supported, sizeof supported, kinds[i]->projector);
    }
    return SB_FAIL(error, UNSUPPORTED, "%s: the vision tower '%.*s' is not supported; these are: %s",
                   sb_source_path(source), (int)SB_MIN(projector.length, 64), projector.bytes, supported);
}

sb_status sb_tower_read(const sb_source *source, sb_tower *tower, sb_error *error) {
    SB_TRY(find_kind(source, tower, error));
    sb_reader reader;
    SB_TRY(sb_reader_begin(&reader, source, SB_TOWER_ARCHITECTURE, &tower->weights, error));
    tower->filter = (sb_filter)sb_read_count(&reader, "vision.resample", tower->kind->filter, SB_BICUBIC);
    tower->patch_side = sb_read_count(&reader, "vision.patch_size", 0, MOST_PATCH_SIDE);
    tower->width = sb_read_count(&reader, "vision.embedding_length", 0, MOST_WIDTH);
    tower->output_width = sb_read_count(&reader, "vision.projection_dim", 0, SB_MAX_WIDTH);
    tower->projector_count = 1;
    tower->states_sight = true;
    tower->kind->read(&reader, tower);
    /* The file may hold a tower for sound too. */
    sb_skip_tensors(&reader, "a.");
    sb_skip_tensors(&reader, "mm.a.");
    return sb_reader_finish(&reader);
}

void sb_tower_free(sb_tower *tower) {
    sb_weights_free(&tower->weights);
    free(tower->layers);
    tower->layers = NULL;
}

static sb_id record_embedding(const sb_tower *tower, sb_builder *builder, sb_tower_pass *pass) {
    sb_label(builder, "patch embedding");
    pass->patches = sb_host_rows(builder, 3 * tower->patch_side * tower->patch_side);
    pass->positions = tower->position_table ? SB_NONE : sb_host_rows(builder, tower->width);
    const sb_id rows = sb_add_linear(builder, (sb_input){.rows = pass->patches, .norm = tower->input_norm},
                                     tower->patch_embedding, tower->embedding_norm, pass->positions);
    return pass->positions
               ? rows
               : sb_gather(builder, (sb_gather_op){tower->position_table, SB_BY_POSITION, .addend = rows});
}

static sb_id record_layer(const sb_tower *tower, uint32_t index, sb_builder *builder, sb_attention_op heads,
                          sb_id rows) {
    const sb_tower_layer *layer = &tower->layers[index];
    sb_label_layer(builder, "tower layer", index, layer->record ? NULL : "attention");
    if (layer->record)
        return layer->record(layer, builder, heads, rows);
    rows = sb_record_self_attention(builder, layer->attention, heads, rows);
    sb_label_layer(builder, "tower layer", index, "feed-forward");
    return sb_record_feed_forward(builder, layer->feed_forward, rows);
}

static void record_projectors(const sb_tower *tower, sb_builder *builder, sb_tower_pass *pass) {
    const uint32_t joined = tower->kind->pools ? 1 : sb_square_patches(tower);
    const bool has_views = tower->kind->by_squares && !tower->kind->pools && tower->width % 32 == 0;
    sb_label(builder, "projection");
    for (size_t i = 0; i < tower->projector_count; i++)
        pass->encoded[i] =
            sb_keep(builder, sb_record_norm(builder, tower->projectors[i].patch_norm, pass->encoded[i]));
    pass->projection_op = has_views ? 0 : builder->program->op_count;
    for (size_t i = 0; i < tower->projector_count; i++) {
        const sb_projector *projector = &tower->projectors[i];
        pass->merged[i] = has_views ? sb_view_as_outputs(builder, pass->encoded[i], joined)
                                    : sb_host_outputs(builder, tower->width * joined);
        sb_input input = {.rows = pass->merged[i], .norm = projector->norm};
        if (projector->hidden.matrix)
            input = (sb_input){.rows = sb_linear(builder, input, projector->hidden)};
        pass->rows[i] = sb_keep(builder, sb_linear(builder, input, projector->output));
    }
}

sb_tower_pass sb_tower_record(const sb_tower *tower, sb_builder *builder) {
    sb_tower_pass pass = {0};
    sb_id rows = record_embedding(tower, builder, &pass);
    sb_attention_op heads = tower->heads;
    heads.cache = tower->layer_count ? sb_add_cache(builder, 0) : SB_NONE;
    for (uint32_t depth = 0; depth <= tower->layer_count; depth++) {
        for (size_t i = 0; i < tower->projector_count; i++)
            pass.encoded[i] = tower->projectors[i].depth == depth ? rows : pass.encoded[i];
        if (depth < tower->layer_count)
            rows = record_layer(tower, depth, builder, heads, rows);
    }
    record_projectors(tower, builder, &pass);
    return pass;
}
