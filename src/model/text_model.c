#include "base/sizes.h"
#include "format/value.h"
#include "model/embedding.h"
#include "model/family.h"

#include <stdlib.h>

#define ADDRESS(name) &sb_family_##name,
static const sb_family *const families[] = {SB_FAMILIES(ADDRESS)};

static sb_status find_family(const sb_source *source, const sb_family **family, sb_error *error) {
    sb_text name;
    SB_TRY(sb_source_text(source, "general.architecture", SB_REQUIRED, &name, error));
    char supported[256] = "";
    for (size_t i = 0; i < SB_COUNT(families); i++) {
        if (sb_text_equals(name, families[i]->architecture)) {
            *family = families[i];
            return SAMEBITS_OK;
        }
        sb_list_append(supported, sizeof supported, families[i]->architecture);
    }
    return SB_FAIL(error, UNSUPPORTED, "%s: architecture '%.*s' is not supported; these are: %s",
                   sb_source_path(source), (int)SB_MIN(name.length, 64), name.bytes, supported);
}

sb_status sb_text_model_read(const sb_source *source, sb_text_model *model, sb_error *error) {
    *model = (sb_text_model){0};
    SB_TRY(find_family(source, &model->family, error));
    sb_reader reader;
    SB_TRY(sb_reader_begin(&reader, source, model->family->architecture, &model->weights, error));
    model->embeds_only = !model->family->record || sb_source_value(source, SB_KEY_NO_OUTPUT);
    model->family->read(&reader, model);
    return sb_reader_finish(&reader);
}

void sb_text_model_free(sb_text_model *model) {
    sb_weights_free(&model->weights);
    free(model->layout);
    model->layout = NULL;
}

sb_status sb_text_model_record(const sb_text_model *model, sb_limits limits, sb_program *program,
                               sb_text_outputs *outputs, sb_error *error) {
    *program = (sb_program){.weights = &model->weights, .limits = limits};
    sb_builder builder = {.program = program, .error = error};
    outputs->logits = sb_keep(&builder, model->family->record(model, &builder));
    outputs->best_tokens = sb_keep(&builder, sb_argmax(&builder, outputs->logits));
    return builder.status;
}
