#include "task/convert/tower.h"

#include "model/family.h"
#include "model/vision/tower.h"

#define USUAL_IMAGE_SIZE 224

bool sb_is_tower(const sb_source *source) {
    return sb_text_equals(sb_architecture_of(source), SB_TOWER_ARCHITECTURE);
}

sb_status sb_view_tower(const sb_source *file, const char *part, sb_source **view, sb_error *error) {
    if (strcmp(part, "mmproj") != 0)
        return SB_FAIL(error, ARGUMENT, "a model has no part '%.64s'; only 'mmproj' can be converted", part);
    if (sb_is_tower(file))
        return SAMEBITS_OK;
    if (!sb_source_folder(file))
        return SB_FAIL(error, ARGUMENT,
                       "%s holds no vision tower; convert the model's folder or its mmproj file",
                       sb_source_path(file));
    SB_TRY(sb_source_create(sb_source_folder(file), view, error));
    return sb_tower_source_read(*view, error);
}

static sb_status add_missing(sb_source *layout, const char *key, uint32_t value, sb_error *error) {
    const sb_name name = sb_name_of("clip.vision.%s", key);
    return sb_source_value(layout, name.text) ? SAMEBITS_OK
                                              : sb_source_set_u32(layout, name.text, value, error);
}

sb_status sb_plan_tower(const sb_source *source, const sb_recipe *recipe, sb_source *layout,
                        sb_error *error) {
    if (!SB_HAS(recipe->usual->layout, SB_WIDE_GROUPS) && recipe->usual != &sb_encoding_q8_0)
        return SB_FAIL(error, UNSUPPORTED,
                       "cannot convert a vision tower to the type %s; supported: f16, bf16, q8_0",
                       recipe->name);
    sb_tower tower = {0};
    const sb_status status = sb_tower_read(source, &tower, error);
    const uint32_t image_size =
        tower.kind == &sb_qwen3_tower ? tower.position_side * tower.patch_side : USUAL_IMAGE_SIZE;
    sb_tower_free(&tower);
    SB_TRY(status);
    const sb_tensor *up = sb_source_tensor(source, "v.blk.0.ffn_up.weight");
    SB_TRY(add_missing(layout, "feed_forward_length", up ? up->matrix.rows : 0, error));
    SB_TRY(add_missing(layout, "block_count", 0, error));
    SB_TRY(add_missing(layout, "attention.head_count", 0, error));
    SB_TRY(add_missing(layout, "image_size", image_size, error));
    SB_TRY(sb_source_set_text(layout, "general.type", "mmproj", error));
    return sb_source_set_bool(layout, "clip.has_vision_encoder", true, error);
}

/* The embeddings and Gemma's projection are small, and every result depends on them. A tower for sound is
 * copied. */
const sb_encoding *sb_tower_encoding(const sb_recipe *recipe, const sb_tensor *tensor) {
    if (sb_starts_with(tensor->name, "a.") || sb_starts_with(tensor->name, "mm.a."))
        return tensor->matrix.encoding;
    const char *suffix = strrchr(tensor->name, '.');
    const bool is_matrix = tensor->rank == 2 && suffix && strcmp(suffix, ".weight") == 0;
    return is_matrix && !strstr(tensor->name, "_embd") && !strstr(tensor->name, "input_projection")
               ? sb_encoding_that_fits(recipe->usual, tensor->matrix.columns)
               : &sb_encoding_f32;
}

void sb_shape_tower_tensor(const sb_source *source, sb_tensor *tensor) {
    sb_text projector = {0};
    sb_source_text(source, SB_KEY_PROJECTOR, SB_OPTIONAL, &projector, NULL);
    tensor->rank += !tensor->rank;
    if (tensor->rank != 2 || strcmp(tensor->name, "v.patch_embd.weight") != 0 ||
        !sb_text_equals(projector, sb_gemma4_tower.projector))
        return;
    uint64_t side = 1;
    while (3 * side * side < tensor->matrix.columns)
        side++;
    *tensor = (sb_tensor){tensor->name, 4, {side, side, 3, tensor->matrix.rows}, tensor->matrix};
}
