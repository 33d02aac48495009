/* Which quantized folders are read. Their tensors' types and shapes say all else that the config would. */
#include "model/import/importer.h"

#include "base/sizes.h"

/* A block's sides are found from the count of scales, which fixes only a power of two. */
static bool has_sound_blocks(const json_t *object, const char *entry) {
    const json_t *sides = json_object_get(object, entry);
    for (size_t i = 0; i < json_array_size(sides); i++) {
        const json_int_t side = json_integer_value(json_array_get(sides, i));
        if (side < 1 || side & (side - 1))
            return false;
    }
    return true;
}

static sb_status check_details(const sb_import *import, const json_t *quantization) {
    static const sb_import_setting settings[] = {
        {"quant_algo", {"FP8", "FP8_PER_CHANNEL_PER_TOKEN", "NVFP4", "W4A16_NVFP4", "MIXED_PRECISION"}},
        {"format", {"float-quantized", "naive-quantized", "nvfp4-pack-quantized", "mixed-precision"}},
        {"transform_config", {"{}"}},
        {0}};
    SB_TRY(sb_import_check_file(import, "config.json", quantization, settings));
    bool is_sound = has_sound_blocks(quantization, "weight_block_size");
    const char *name;
    json_t *group;
    json_object_foreach(json_object_get(quantization, "config_groups"), name, group) {
        is_sound &= has_sound_blocks(json_object_get(group, "weights"), "block_structure");
    }
    return is_sound
               ? SAMEBITS_OK
               : SB_FAIL(import->error, UNSUPPORTED,
                         "%s: config.json's quantization_config has blocks whose sides are no powers of two",
                         sb_source_path(import->source));
}

sb_status sb_import_check_quantization(const sb_import *import, const json_t *config) {
    static const char *const methods[] = {"fp8", "modelopt", "compressed-tensors", "mxfp4"};
    const json_t *quantization = sb_json_member(config, "quantization_config");
    if (!quantization)
        return SAMEBITS_OK;
    const char *method = json_string_value(json_object_get(quantization, "quant_method"));
    for (size_t i = 0; method && i < SB_COUNT(methods); i++)
        if (strcmp(method, methods[i]) == 0)
            return check_details(import, quantization);
    return SB_FAIL(import->error, UNSUPPORTED,
                   "%s: config.json has a quantization_config (%s); supported: folders in F32, F16, BF16, "
                   "FP8, MXFP4 or NVFP4, and quantized GGUF files",
                   sb_source_path(import->source), method ? method : "no method named");
}
