#include "model/lora/config.h"

#include "base/sizes.h"
#include "format/safetensors/safetensors.h"
#include "model/import/importer.h"
#include "num/maths.h"

#define DIFFUSERS_PREFIX "transformer."

/* Other ways to initialise an adapter change the base model too. */
static const sb_import_setting settings[] = {
    {"peft_type", {"LORA"}},
    {"use_dora", {"false"}},
    {"use_qalora", {"false"}},
    {"lora_bias", {"false"}},
    {"bias", {"none"}},
    {"init_lora_weights", {"true", "false", "gaussian", "eva", "orthogonal", "mica", "nora"}},
    {"alora_invocation_tokens", {"null"}},
    {"invocation_string", {"null"}},
    {"layer_replication", {"null"}},
    {"arrow_config", {"null"}},
    {"use_bdlora", {"null"}},
    {"target_parameters", {"[]"}},
    {0},
};

static bool is_alpha(const json_t *value) {
    return json_is_number(value) && json_number_value(value) >= 0 && json_number_value(value) <= 1e9;
}

static sb_status check_config(const sb_source *file, const char *name, json_t *config, sb_error *error) {
    const sb_import import = {.source = (sb_source *)file, .error = error};
    SB_TRY(sb_import_check_file(&import, name, config, settings));
    bool is_sound = is_alpha(json_object_get(config, "lora_alpha"));
    const char *pattern;
    json_t *alpha;
    json_object_foreach(json_object_get(config, "alpha_pattern"), pattern, alpha) {
        is_sound &= is_alpha(alpha) && !strpbrk(pattern, "^$*+?()[]{}|\\");
    }
    return is_sound
               ? SAMEBITS_OK
               : SB_FAIL(
                     error, UNSUPPORTED,
                     "%s: %s needs a number as lora_alpha, and only plain names and numbers in alpha_pattern",
                     sb_source_path(file), name);
}

/* diffusers keeps PEFT's config in the header, with the part's name before each entry. */
static sb_status read_diffusers_config(const sb_source *file, sb_text text, json_t **config,
                                       sb_error *error) {
    json_auto_t *stored = NULL;
    SB_TRY(sb_json_parse(sb_source_path(file), text, 0, &stored, error));
    bool enough = (*config = json_object()) != NULL;
    const char *key;
    json_t *value;
    json_object_foreach(stored, key, value) {
        enough &= !json_object_set(
            *config, key + (sb_starts_with(key, DIFFUSERS_PREFIX) ? strlen(DIFFUSERS_PREFIX) : 0), value);
    }
    if (!enough)
        return SB_FAIL(error, MEMORY, "out of memory for an adapter's config");
    return check_config(file, "its lora_adapter_metadata", *config, error);
}

static sb_status read_gguf_config(const sb_source *file, json_t **config, sb_error *error) {
    float alpha = 0;
    if (sb_source_value(file, "adapter.alora.invocation_tokens"))
        return SB_FAIL(error, UNSUPPORTED,
                       "%s is an activated LoRA (adapter.alora.invocation_tokens), which is not supported",
                       sb_source_path(file));
    SB_TRY(sb_source_f32(file, "adapter.lora.alpha", SB_OPTIONAL, &alpha, error));
    if (alpha == 0)
        return SAMEBITS_OK;
    *config = json_pack("{sf}", "lora_alpha", sb_is_finite(alpha) ? (double)alpha : -1.0);
    if (!*config)
        return SB_FAIL(error, MEMORY, "out of memory for an adapter's config");
    return check_config(file, "its header", *config, error);
}

sb_status sb_read_lora_config(const sb_source *file, const char *folder, json_t **config, sb_error *error) {
    if (folder) {
        SB_TRY(sb_json_read(folder, "adapter_config.json", SB_REQUIRED, config, error));
        return check_config(file, "adapter_config.json", *config, error);
    }
    sb_text metadata = {0};
    SB_TRY(sb_source_text(file, SB_KEY_LORA_METADATA, SB_OPTIONAL, &metadata, error));
    return metadata.bytes ? read_diffusers_config(file, metadata, config, error)
                          : read_gguf_config(file, config, error);
}

/* As in PEFT, the first pattern that ends the module's name counts. */
static const json_t *find_alpha(const json_t *config, const char *module) {
    const size_t length = strlen(module);
    const char *pattern;
    json_t *alpha;
    json_object_foreach(json_object_get(config, "alpha_pattern"), pattern, alpha) {
        const size_t start = length - SB_MIN(length, strlen(pattern));
        if (strcmp(module + start, pattern) == 0 && (!start || module[start - 1] == '.'))
            return alpha;
    }
    return json_object_get(config, "lora_alpha");
}

float sb_lora_factor(const json_t *config, const char *module, uint32_t rank) {
    if (!config)
        return 1;
    const float alpha = (float)json_number_value(find_alpha(config, module));
    return sb_json_flag(config, "use_rslora") ? alpha * sb_rsqrt((float)rank) : alpha / (float)rank;
}
