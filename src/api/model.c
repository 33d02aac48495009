/* The public functions that load a text model and describe it. */
#include "task/model.h"
#include "api/create.h"
#include "api/sized.h"
#include "model/lora/files.h"
#include "model/sampling_keys.h"
#include "task/vision.h"

#include <stdlib.h>

static sb_status load(sb_model *model, const sb_source *source, sb_device *device,
                      const samebits_model_options *given, sb_error *error) {
    samebits_model_options options;
    SB_TRY(sb_read_options(&options, sizeof options, given, error));
    *model = (sb_model){.source = source, .device = device, .ignores_sampling = options.ignore_sampling};
    const sb_rope_choice choice = {.scaling = options.rope_scaling,
                                   .scale = options.rope_scale,
                                   .original_context = options.yarn_original_context};
    SB_TRY(sb_text_model_read(model->source, choice, &model->text, error));
    if ((unsigned)options.cache_type > SAMEBITS_CACHE_Q8)
        return SB_FAIL(error, ARGUMENT, "the cache type %d is unknown", (int)options.cache_type);
    model->narrow_cache = options.cache_type == SAMEBITS_CACHE_Q8 && !model->text.embeds_only;
    if (!model->ignores_sampling)
        SB_TRY(sb_read_suppressed(source, model->text.vocabulary, &model->suppressed, error));
    model->weights = &model->text.weights;
    model->text.weights.rows_scale_adapters = true;
    const sb_adapted_model adapted = {source, &model->text.weights, &model->loras};
    SB_TRY(sb_read_loras(adapted, options.loras, options.lora_count, sb_name_text_module, error));
    SB_TRY(sb_text_model_split(source, &model->text, error));
    SB_TRY(sb_vision_open(model, &options, error));
    SB_TRY(sb_load_weights(&model->loaded, model->device, &model->text.weights, error));
    model->gpu_share = sb_gpu_share(&model->loaded, &model->text.weights);
    return SAMEBITS_OK;
}

samebits_status samebits_model_load(const samebits_file *file, samebits_device *device,
                                    samebits_model **model, samebits_error *error) {
    return samebits_model_load_with(file, device, NULL, model, error);
}

samebits_status samebits_model_load_with(const samebits_file *file, samebits_device *device,
                                         const samebits_model_options *options, samebits_model **model,
                                         samebits_error *error) {
    SB_NEED(file && device && model, "a file, a device and a place for the result", error);
    SB_RETURN_CREATED(model, load(*model, file, device, options, error), samebits_model_free, error);
}

void samebits_model_free(samebits_model *model) {
    if (!model)
        return;
    SB_WITH_DEFAULT_FPU(sb_unload_weights(&model->loaded));
    SB_WITH_DEFAULT_FPU(sb_vision_close(model));
    sb_text_model_free(&model->text);
    free(model->suppressed.items);
    free(model);
}

void samebits_model_get_info(const samebits_model *model, samebits_model_info *info) {
    const samebits_model_info ours = {.vocabulary = model->text.vocabulary,
                                      .trained_context = model->text.trained_context,
                                      .context_is_fixed = model->text.context_is_fixed,
                                      .is_encoder = model->text.embeds_only,
                                      .most_context = model->text.positions.most_context,
                                      .gpu_share = model->gpu_share};
    sb_write_sized(info, &ours, sizeof ours);
}

samebits_status samebits_model_check_vision(const samebits_model *model, samebits_error *error) {
    SB_NEED(model, "a model", error);
    return sb_vision_check(model, error);
}

samebits_status samebits_model_count_picture_tokens(const samebits_model *model,
                                                    const samebits_bitmap *bitmap, size_t *count,
                                                    samebits_error *error) {
    SB_NEED(model && bitmap && count, "a model, a bitmap and a place for the result", error);
    SB_TRY(sb_vision_check(model, error));
    SB_WITH_DEFAULT_FPU(*count = sb_tiling_rows(sb_tiling_of(&model->vision->tower, bitmap)));
    return SAMEBITS_OK;
}

samebits_status samebits_model_sampling(const samebits_model *model, samebits_sampling *sampling,
                                        samebits_error *error) {
    SB_NEED(model, "a model", error);
    SB_TRY(SB_CHECK_SIZE(sampling, samebits_sampling, frequency_penalty, error));
    sampling->stated = 0;
    if (model->ignores_sampling)
        return SAMEBITS_OK;
    SB_RETURN_WITH_DEFAULT_FPU(sb_read_sampling(model->source, sampling, error));
}
