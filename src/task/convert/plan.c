#include "task/convert/plan.h"

#include "base/sizes.h"
#include "model/blocks/dense.h"
#include "model/blocks/rope.h"
#include "model/embedding.h"
#include "model/family.h"
#include "model/sampling_keys.h"
#include "model/unapplied.h"
#include "task/convert/tower.h"
#include "text/chat/pair_prompt.h"

#include <stdlib.h>
#include <string.h>

#define QUANTIZATION_VERSION 2

typedef struct planner {
    const sb_source *source;
    const sb_family *family; /* NULL if it is unknown */
    const sb_recipe *recipe;
    sb_source *layout;
    sb_error *error;
} planner;

static bool describes_storage(const char *key) {
    return sb_starts_with(key, "split.") || sb_starts_with(key, "general.alignment") ||
           sb_starts_with(key, "general.file_type") || sb_starts_with(key, "general.quantization_version");
}

static sb_status export_pair_prompt(const planner *job) {
    if (!job->family || job->family->embeds_only || !sb_source_tensor(job->source, "cls.output.weight"))
        return SAMEBITS_OK;
    sb_text instruction;
    SB_TRY(sb_embedding_prompt(job->source, NULL, &instruction, job->error));
    return sb_pair_prompt_export(instruction, job->layout, job->error);
}

static sb_status plan_keys(const planner *job) {
    for (size_t i = 0; sb_source_value_at(job->source, i); i++) {
        const sb_value *value = sb_source_value_at(job->source, i);
        if (!describes_storage(value->key))
            SB_TRY(sb_source_set(job->layout, value, job->error));
    }
    SB_TRY(sb_import_sampling(job->source, job->layout, job->error));
    SB_TRY(sb_export_rope_rule(job->source, job->layout, job->error));
    const char *folder = sb_source_folder(job->source);
    const uint32_t vocabulary = sb_embedding_rows(job->source);
    if (folder && vocabulary && sb_folder_has_tokenizer(folder, SB_IMPORT_ALL_FILES))
        SB_TRY(sb_tokenizer_export(folder, vocabulary, job->layout, job->error));
    SB_TRY(export_pair_prompt(job));
    if (job->recipe->file_type != SB_NO_FILE_TYPE)
        SB_TRY(sb_source_set_u32(job->layout, "general.file_type", job->recipe->file_type, job->error));
    return sb_source_set_u32(job->layout, "general.quantization_version", QUANTIZATION_VERSION, job->error);
}

/* Reads the number of a name such as blk.7.attn_v.weight, and returns what follows it. */
static const char *skip_layer(const char *name, uint32_t *layer) {
    *layer = 0;
    if (!sb_starts_with(name, "blk."))
        return name;
    char *end;
    *layer = (uint32_t)strtoul(name + strlen("blk."), &end, 10);
    return end + (*end == '.');
}

static uint32_t count_layers(const sb_source *source) {
    uint32_t last = 0;
    for (size_t i = 0; sb_source_tensor_at(source, i); i++) {
        uint32_t layer;
        skip_layer(sb_source_tensor_at(source, i)->name, &layer);
        last = SB_MAX(last, layer);
    }
    return last + 1;
}

/* These tables and heads are small, and every result depends on them. */
static bool stays_f32(const char *name) {
    return strstr(name, "position_embd.") || strstr(name, "token_types.") || sb_starts_with(name, "cls.") ||
           sb_starts_with(name, SB_DENSE_STEM) || sb_starts_with(name, SB_PLAIN_DENSE_STEM) ||
           sb_starts_with(name, "attn_rel_b.");
}

static const sb_encoding *choose_encoding(const planner *job, const sb_tensor *tensor, uint32_t layers) {
    if (sb_is_tower(job->source))
        return sb_tower_encoding(job->recipe, tensor);
    const sb_encoding *own =
        job->family && job->family->encoding ? job->family->encoding(job->recipe, job->source, tensor) : NULL;
    if (own)
        return own;
    const sb_tensor *router = sb_source_tensor(job->source, "blk.0.ffn_gate_inp.weight");
    sb_matrix_role role = {.layers = layers,
                           .experts = router ? router->matrix.rows : 0,
                           .in_encoder = sb_source_tensor(job->source, "blk.0.attn_output_norm.weight")};
    const char *name = skip_layer(tensor->name, &role.layer);
    const char *suffix = strrchr(name, '.');
    const bool is_matrix = tensor->rank >= 2 && suffix && strcmp(suffix, ".weight") == 0;
    if (!is_matrix || stays_f32(name))
        return &sb_encoding_f32;
    const sb_name stem = sb_name_of("%.*s", (int)(suffix - name), name);
    const bool is_tied = strstr(stem.text, "token_embd") && !sb_source_tensor(job->source, "output.weight");
    role.stem = is_tied ? "output" : stem.text;
    const sb_encoding *wanted = sb_recipe_encoding(job->recipe, role);
    /* A convolution of one tap has rows of one value, for which a scale for each row makes no sense. */
    if (SB_HAS(wanted->layout, SB_ROW_SCALES) && tensor->matrix.columns == 1)
        wanted = &sb_encoding_q8_0;
    /* An MTP head's input is read as two halves. */
    return sb_encoding_that_fits(wanted, tensor->matrix.columns / (strstr(name, "eh_proj") ? 2 : 1));
}

static sb_status plan_tensors(const planner *job) {
    const uint32_t layers = count_layers(job->source);
    for (size_t i = 0; sb_source_tensor_at(job->source, i); i++) {
        sb_tensor tensor = *sb_source_tensor_at(job->source, i);
        const sb_encoding *encoding = choose_encoding(job, &tensor, layers);
        tensor.matrix = sb_matrix_of(encoding, tensor.matrix.rows, tensor.matrix.columns, NULL);
        if (sb_is_tower(job->source))
            sb_shape_tower_tensor(job->source, &tensor);
        SB_TRY(sb_source_add_tensor(job->layout, &tensor, job->error));
    }
    return SAMEBITS_OK;
}

sb_status sb_plan_conversion(const sb_source *source, const sb_recipe *recipe, sb_source *layout,
                             sb_error *error) {
    const planner job = {source, sb_family_of(source), recipe, layout, error};
    SB_TRY(sb_refuse_unapplied(source, error));
    SB_TRY(plan_keys(&job));
    if (sb_is_tower(source))
        SB_TRY(sb_plan_tower(source, recipe, layout, error));
    return plan_tensors(&job);
}
