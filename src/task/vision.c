#include "task/vision.h"

#include "base/memory.h"
#include "format/value.h"
#include "model/family.h"

#include <inttypes.h>
#include <stdlib.h>

static bool read_sections(sb_vision *vision, const sb_model *model) {
    const sb_name key = sb_name_of("%s.rope.dimension_sections", model->text.family->architecture);
    const sb_value *sections = sb_source_value(model->source, key.text);
    for (size_t i = 0; i < SB_ROPE_AXES; i++) {
        int64_t pairs;
        if (!sections || i >= sections->count || !sb_value_integer(sections, i, &pairs) || pairs < 0)
            return false;
        vision->sections[i] = (uint32_t)SB_MIN(pairs, UINT32_MAX);
    }
    return true;
}

static sb_status fit_to_model(sb_vision *vision, const sb_model *model, sb_error *error) {
    sb_tower *tower = &vision->tower;
    const char *path = sb_source_path(vision->source), *architecture = model->text.family->architecture;
    if (tower->output_width != model->text.width)
        return SB_FAIL(error, ARGUMENT,
                       "%s is the vision tower of another model: it gives rows of %u, and not of %u", path,
                       tower->output_width, model->text.width);
    if (!sb_starts_with(architecture, tower->kind->architecture) || model->text.positions.long_from ||
        (tower->kind->has_axes && !read_sections(vision, model)) ||
        (tower->projector_count > 1 && model->text.output_streams.norm.streams))
        return SB_FAIL(error, ARGUMENT,
                       "%s is the vision tower of another model: %s does not go with this %s", path,
                       tower->kind->projector, architecture);
    /* An mmproj file does not say it, but only Gemma 4's E models, whose layers have embeddings, see in
     * order. */
    if (!tower->states_sight && model->text.layer_inputs)
        tower->sight = SB_SEEN_IN_ORDER;
    return SAMEBITS_OK;
}

/* The bounds become keys, so that the hash covers them. One that is not given yields to the other. */
static sb_status bound_pictures(sb_vision *vision, const samebits_model_options *options, sb_error *error) {
    sb_tower *tower = &vision->tower;
    const uint64_t square = (uint64_t)sb_square_side(tower) * sb_square_side(tower);
    const uint64_t given = tower->kind->has_axes ? options->image_min_tokens * square : 0;
    const uint64_t most =
        options->image_max_tokens ? options->image_max_tokens * square : SB_MAX(tower->most_pixels, given);
    const uint64_t least = given ? given : SB_MIN(tower->least_pixels, most);
    if (tower->tile_side || (least == tower->least_pixels && most == tower->most_pixels))
        return SAMEBITS_OK;
    if (least > most || most > SAMEBITS_MOST_BITMAP_PIXELS)
        return SB_FAIL(error, ARGUMENT,
                       "--image-min-tokens must be at most --image-max-tokens, and that at most %" PRIu64,
                       SAMEBITS_MOST_BITMAP_PIXELS / square);
    SB_TRY(sb_source_set_u32(vision->source, "clip.vision.image_min_pixels", (uint32_t)least, error));
    SB_TRY(sb_source_set_u32(vision->source, "clip.vision.image_max_pixels", (uint32_t)most, error));
    sb_tower_free(tower);
    *tower = (sb_tower){0};
    return sb_tower_read(vision->source, tower, error);
}

static sb_status read_tower(sb_vision *vision, const sb_model *model, const char *path,
                            const samebits_model_options *options, sb_error *error) {
    if (path) {
        SB_TRY(sb_source_create(path, &vision->source, error));
        SB_TRY(sb_tower_source_read(vision->source, error));
    }
    SB_TRY(sb_source_vouch(vision->source, sb_tower_read(vision->source, &vision->tower, error), error));
    SB_TRY(bound_pictures(vision, options, error));
    return fit_to_model(vision, model, error);
}

sb_status sb_vision_open(sb_model *model, const samebits_model_options *options, sb_error *error) {
    const char *path = options->mmproj, *found = path ? path : sb_source_folder(model->source);
    if (!found && !sb_source_companion(model->source))
        return SAMEBITS_OK;
    sb_vision *vision = model->vision = sb_allocate(1, sizeof *vision, error);
    SB_TRY_MEMORY(vision);
    vision->owns_source = found;
    vision->source = found ? NULL : sb_source_companion(model->source);
    const sb_status status = read_tower(vision, model, found, options, &vision->lack);
    vision->lack.status = status;
    if (status != SAMEBITS_ERROR_MEMORY && (!path || !status || status == SAMEBITS_ERROR_UNSUPPORTED))
        return SAMEBITS_OK;
    if (error)
        *error = vision->lack;
    return status;
}

void sb_vision_close(sb_model *model) {
    sb_vision *vision = model->vision;
    if (!vision)
        return;
    sb_unload_weights(&vision->loaded);
    sb_tower_free(&vision->tower);
    if (vision->owns_source)
        sb_source_free(vision->source);
    free(vision);
}

sb_status sb_vision_check(const sb_model *model, sb_error *error) {
    if (!model->vision)
        return SB_FAIL(
            error, UNSUPPORTED,
            "the model takes no pictures without a vision tower; give it its mmproj file (--mmproj)");
    if (model->vision->lack.status)
        return SB_FAIL(error, UNSUPPORTED, "the model takes no pictures: %s", model->vision->lack.message);
    return SAMEBITS_OK;
}

/* A picture that is one tile may be seen whole, or turn by its place, so nothing may come between its rows.
 */
static sb_status check_runs(const sb_tower *tower, const samebits_request *request, sb_error *error) {
    for (size_t i = 0, position = 0; tower->kind->choose_rows && i < request->image_count; i++) {
        const sb_tiling tiling = sb_tiling_of(tower, request->images[i]);
        const uint32_t patches = SB_MAX(tiling.width, tiling.height) / tower->patch_side;
        if (tower->most_patches_a_side && patches > tower->most_patches_a_side)
            return SB_FAIL(error, ARGUMENT,
                           "picture %zu has %u patches a side, and the tower has positions for %u", i + 1,
                           patches, tower->most_patches_a_side);
        while (request->tokens[position] != request->image_token)
            position++;
        for (const size_t end = position + sb_tiling_rows(tiling); position < end; position++)
            if (request->tokens[position] != request->image_token)
                return SB_FAIL(error, ARGUMENT, "the %u tokens of picture %zu must follow each other",
                               sb_tiling_rows(tiling), i + 1);
    }
    return SAMEBITS_OK;
}

sb_status sb_vision_check_request(const sb_model *model, const samebits_request *request, sb_error *error) {
    if (!request->image_count)
        return SAMEBITS_OK;
    SB_TRY(sb_vision_check(model, error));
    uint64_t rows = 0, tokens = 0;
    for (size_t i = 0; i < request->image_count; i++) {
        SB_NEED(request->images && request->images[i], "a bitmap for each picture", error);
        rows += sb_tiling_rows(sb_tiling_of(&model->vision->tower, request->images[i]));
    }
    for (size_t i = 0; request->tokens && i < request->token_count; i++)
        tokens += request->tokens[i] == request->image_token;
    if (request->tokens && tokens == rows)
        return check_runs(&model->vision->tower, request, error);
    return SB_FAIL(error, ARGUMENT,
                   "the pictures take %" PRIu64 " tokens, but the prompt has %" PRIu64
                   " of the token %" PRId64,
                   rows, tokens, request->image_token);
}
