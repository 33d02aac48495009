#include "model/families/z_image/import_diffusers.h"

#include "base/os/file.h"
#include "base/sizes.h"
#include "format/reader.h"
#include "format/wrong_file.h"
#include "model/families/z_image/names.h"
#include "model/import/importer.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#define PIPELINE_INDEX "model_index.json"
#define WEIGHTS_STEM "diffusion_pytorch_model"

bool sb_is_pipeline(const char *path) {
    return sb_path_is_folder(path) && sb_folder_has(path, PIPELINE_INDEX);
}

bool sb_is_diffusers_source(const sb_source *source, const sb_mapping *file) {
    const char *path = sb_source_path(source);
    if (sb_source_memory(source))
        return sb_looks_like_safetensors(file);
    if (file)
        return sb_ends_with(path, ".safetensors") || sb_ends_with(path, ".sft");
    return sb_is_pipeline(path) || sb_folder_has(path, WEIGHTS_STEM ".safetensors") ||
           sb_folder_has(path, WEIGHTS_STEM ".safetensors.index.json");
}

static const char *class_of(const json_t *config) {
    const char *name = json_string_value(json_object_get(config, "_class_name"));
    return name ? name : "(none)";
}

/* ---- The scheduler ---- */

static sb_status read_shift(const char *pipeline, const json_t *config, float *shift, sb_error *error) {
    static const char *const variants[] = {
        "use_dynamic_shifting", "use_karras_sigmas",   "use_exponential_sigmas", "use_beta_sigmas",
        "invert_sigmas",        "stochastic_sampling", "shift_terminal"};
    if (strcmp(class_of(config), "FlowMatchEulerDiscreteScheduler") != 0)
        return SB_FAIL(error, UNSUPPORTED,
                       "%s has the unsupported scheduler %s; supported: FlowMatchEulerDiscreteScheduler",
                       pipeline, class_of(config));
    for (size_t i = 0; i < SB_COUNT(variants); i++) {
        const json_t *value = json_object_get(config, variants[i]);
        if (json_is_true(value) || json_number_value(value) != 0)
            return SB_FAIL(error, UNSUPPORTED, "%s: the scheduler's %s is not supported", pipeline,
                           variants[i]);
    }
    const json_t *period = sb_json_member(config, "num_train_timesteps");
    if (period && json_number_value(period) != 1000)
        return SB_FAIL(error, UNSUPPORTED, "%s: the scheduler's num_train_timesteps must be 1000", pipeline);
    const json_t *stated = sb_json_member(config, "shift");
    const double value = stated ? json_number_value(stated) : 1;
    if (value < 0.01 || value > 100)
        return SB_FAIL(error, FILE, "%s: the scheduler's shift must be from 0.01 to 100", pipeline);
    *shift = (float)value;
    return SAMEBITS_OK;
}

sb_status sb_import_flow_shift(const char *pipeline, float *shift, sb_error *error) {
    json_auto_t *index = NULL, *config = NULL;
    SB_TRY(sb_json_read(pipeline, PIPELINE_INDEX, SB_REQUIRED, &index, error));
    if (strcmp(class_of(index), "ZImagePipeline") != 0)
        return SB_FAIL(error, UNSUPPORTED, "%s holds the unsupported pipeline %s; supported: ZImagePipeline",
                       pipeline, class_of(index));
    SB_TRY(sb_json_read(pipeline, "scheduler/scheduler_config.json", SB_REQUIRED, &config, error));
    return read_shift(pipeline, config, shift, error);
}

/* ---- Configs. The tensors give the other sizes. ---- */

static sb_status derive_axes(sb_import *import) {
    static const char *const keys[] = {"rope.token_width", "rope.y_width", "rope.x_width"};
    const json_t *axes = sb_json_member(import->config, "axes_dims");
    for (size_t i = 0; axes && i < SB_COUNT(keys); i++) {
        const json_int_t width = json_integer_value(json_array_get(axes, i));
        if (json_array_size(axes) != SB_COUNT(keys) || width < 1 || width > INT32_MAX)
            return SB_FAIL(import->error, FILE,
                           "%s: config.json needs axes_dims to be three positive integers",
                           sb_source_path(import->source));
        SB_TRY(sb_import_set_count(import, keys[i], (uint32_t)width));
    }
    return SAMEBITS_OK;
}

static sb_status derive_latent_shift(sb_import *import) {
    const json_t *shift = sb_json_member(import->config, "shift_factor");
    return sb_source_set_f32(import->source, SB_VAE ".shift_factor", (float)json_number_value(shift),
                             import->error);
}

static const sb_importer parts[] = {
    {.model_type = "ZImageTransformer2DModel",
     .architecture = SB_Z_IMAGE,
     .keys = (const sb_import_key[]){{"n_layers", "block_count", SB_VALUE_U32, 30},
                                     {"n_heads", "attention.head_count", SB_VALUE_U32, 30},
                                     {"norm_eps", "attention.layer_norm_rms_epsilon", SB_VALUE_F32, 1e-5},
                                     {"rope_theta", "rope.freq_base", SB_VALUE_F32, 256},
                                     {"t_scale", "time_scale", SB_VALUE_F32, 1000},
                                     {0}},
     .derive = derive_axes},
    {.model_type = "AutoencoderKL",
     .architecture = SB_VAE,
     .settings = (const sb_import_setting[]){{"act_fn", {"silu", "swish"}}, {0}},
     .keys = (const sb_import_key[]){{"norm_num_groups", "group_count", SB_VALUE_U32, 32},
                                     {"scaling_factor", "scaling_factor", SB_VALUE_F32, 0.18215},
                                     {0}},
     .derive = derive_latent_shift},
};

static sb_status import_config(sb_import *import, const char *folder) {
    const char *name = class_of(import->whole_config);
    for (size_t i = 0; i < SB_COUNT(parts); i++) {
        import->importer = &parts[i];
        if (strcmp(name, parts[i].model_type) == 0)
            return sb_import_config(import);
    }
    return SB_FAIL(import->error, UNSUPPORTED, "%s holds the unsupported model %s; supported: %s, %s", folder,
                   name, parts[0].model_type, parts[1].model_type);
}

/* ---- Paths ---- */

static sb_status import_part(sb_source *source, const char *folder, sb_error *error) {
    sb_import import = {.source = source, .error = error};
    SB_TRY(sb_import_refuse_adapter(folder, error));
    SB_TRY(sb_json_read(folder, "config.json", SB_REQUIRED, &import.whole_config, error));
    sb_status status = import_config(&import, folder);
    if (status == SAMEBITS_OK)
        status = sb_safetensors_read(source, folder, WEIGHTS_STEM, &import.stored, error);
    if (status == SAMEBITS_OK)
        status = sb_safetensors_add(source, &import.stored, error);
    sb_names_free(&import.stored);
    json_decref(import.whole_config);
    return status;
}

static sb_status import_pipeline(sb_source *source, sb_error *error) {
    float shift = 0;
    SB_TRY(sb_import_flow_shift(sb_source_path(source), &shift, error));
    SB_TRY(import_part(source, sb_join_path(sb_source_path(source), "transformer").text, error));
    return sb_source_set_f32(source, SB_Z_IMAGE ".flow_shift", shift, error);
}

/* The weights of a folder have a config, which knows better than any guess. */
static bool belongs_to_folder(const char *path) {
    const char *name = sb_file_name(path);
    char config[PATH_MAX];
    snprintf(config, sizeof config, "%.*sconfig.json", (int)(name - path), path);
    return sb_starts_with(name, "model") && sb_path_is_present(config);
}

static sb_status import_bare_file(sb_source *source, sb_names *stored, sb_error *error) {
    const char *path = sb_source_path(source);
    SB_TRY(sb_safetensors_read(source, NULL, NULL, stored, error));
    if (sb_holds_bare_qwen3(stored) && !belongs_to_folder(path))
        return sb_import_bare_qwen3(source, stored, error);
    SB_TRY(sb_safetensors_add(source, stored, error));
    if (sb_holds_z_image(source) || sb_holds_vae(source))
        return SAMEBITS_OK;
    return SB_FAIL(
        error, FILE,
        "%s is a bare safetensors file, and no part of Z-Image by itself; pass the folder that holds "
        "it and its config.json, or a GGUF file",
        path);
}

sb_status sb_import_diffusers(sb_source *source, sb_error *error) {
    const char *path = sb_source_path(source);
    if (!sb_source_memory(source) && sb_path_is_folder(path))
        return sb_is_pipeline(path) ? import_pipeline(source, error) : import_part(source, path, error);
    sb_names stored = {0};
    const sb_status status = import_bare_file(source, &stored, error);
    sb_names_free(&stored);
    return status;
}
