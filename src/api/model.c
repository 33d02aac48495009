#include "api/sized.h"
#include "base/fpu.h"
#include "base/memory.h"
#include "task/session.h"

#include <stdlib.h>

static sb_status load(sb_model *model, sb_error *error) {
    SB_TRY(sb_text_model_read(model->source, &model->text, error));
    return model->device->backend->load(model->device, &model->text.weights, &model->loaded, error);
}

samebits_status samebits_model_load(const samebits_file *file, samebits_device *device,
                                    samebits_model **model, samebits_error *error) {
    if (!file || !device || !model)
        return SB_FAIL(error, ARGUMENT,
                       "samebits_model_load needs a file, a device and a place for the result");
    *model = sb_allocate(1, sizeof **model, error);
    if (!*model)
        return SAMEBITS_ERROR_MEMORY;
    (*model)->source = file;
    (*model)->device = device;
    const fenv_t saved = sb_fpu_enter();
    const sb_status status = load(*model, error);
    sb_fpu_leave(&saved);
    if (status != SAMEBITS_OK) {
        samebits_model_free(*model);
        *model = NULL;
    }
    return status;
}

void samebits_model_free(samebits_model *model) {
    if (!model)
        return;
    const fenv_t saved = sb_fpu_enter();
    model->device->backend->unload(model->loaded);
    sb_fpu_leave(&saved);
    sb_text_model_free(&model->text);
    free(model);
}

void samebits_model_get_info(const samebits_model *model, samebits_model_info *info) {
    const samebits_model_info ours = {.vocabulary = model->text.vocabulary,
                                      .trained_context = model->text.trained_context,
                                      .context_is_fixed = model->text.context_is_fixed,
                                      .is_encoder = model->text.embeds_only};
    sb_write_sized(info, &ours, sizeof ours);
}
