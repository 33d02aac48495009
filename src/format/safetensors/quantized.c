#include "format/safetensors/quantized.h"

#include "base/sizes.h"
#include "format/reader.h"
#include "format/scales.h"

#include <stdio.h>
#include <string.h>

typedef struct attacher {
    sb_source *source;
    sb_names *tensors;
    sb_scale_map *map;
    sb_error *error;
} attacher;

/* Finds the tensor whose name has another ending. */
static sb_safetensor *find_beside(const attacher *self, const char *name, const char *ending,
                                  const char *other) {
    char wanted[512];
    if (!sb_ends_with(name, ending))
        return NULL;
    snprintf(wanted, sizeof wanted, "%.*s%s", (int)(strlen(name) - strlen(ending)), name, other);
    return sb_names_find(self->tensors, wanted);
}

static void set_aside(sb_safetensor *stored) {
    stored->is_side = stored->claimed = true;
}

/* Despite its name, a scale_inv multiplies too. The shards of Qwen4's n-gram table share one scale. */
static sb_safetensor *find_fp8_scales(const attacher *self, const char *name) {
    static const char *const endings[][2] = {
        {"", "_scale_inv"}, {"", "_scale"}, {".weight", ".scale_weight"}};
    sb_safetensor *scales = NULL;
    for (size_t i = 0; !scales && i < SB_COUNT(endings); i++)
        scales = find_beside(self, name, endings[i][0], endings[i][1]);
    const char *shard = strstr(name, ".shard_");
    if (scales || !shard || !(scales = find_beside(self, name, shard, ".weight_scale")))
        return scales;
    return scales->tensor.matrix.rows == 1 && scales->tensor.matrix.columns == 1 ? scales : NULL;
}

static sb_status attach_fp8(const attacher *self, sb_tensor *weights) {
    sb_safetensor *scales = find_fp8_scales(self, weights->name);
    weights->matrix.scales = self->map;
    if (!scales)
        return SAMEBITS_OK;
    set_aside(scales);
    return sb_attach_scales(self->source, self->map, weights, &scales->tensor, self->error);
}

/* compressed-tensors calls the codes weight_packed, and importers look for weight. */
static sb_status show_as_weight(const attacher *self, sb_safetensor *codes) {
    sb_safetensor *shown = sb_source_allocate(self->source, sizeof *shown, self->error);
    SB_TRY_MEMORY(shown);
    *shown = *codes;
    set_aside(codes);
    const sb_text name = {codes->tensor.name, strlen(codes->tensor.name) - strlen("_packed")};
    SB_TRY_MEMORY(shown->tensor.name = sb_source_copy_text(self->source, name, self->error));
    return sb_names_add(self->tensors, shown->tensor.name, shown, self->error);
}

static sb_status attach_nvfp4(const attacher *self, sb_safetensor *codes) {
    sb_tensor *weights = &codes->tensor;
    const bool packed = sb_ends_with(weights->name, ".weight_packed");
    const char *ending = packed ? "_packed" : "";
    sb_safetensor *blocks = find_beside(self, weights->name, ending, "_scale");
    sb_safetensor *outer = find_beside(self, weights->name, ending, packed ? "_global_scale" : "_scale_2");
    if (!blocks || !outer || blocks->tensor.matrix.encoding != &sb_encoding_f8_e4m3 ||
        (packed && find_beside(self, weights->name, ending, "")))
        return SAMEBITS_OK;
    uint64_t bytes;
    weights->rank = blocks->tensor.rank;
    memcpy(weights->shape, blocks->tensor.shape, sizeof weights->shape);
    weights->shape[0] *= sb_encoding_nvfp4_codes.block_weights;
    SB_TRY(sb_tensor_lay_out(sb_source_path(self->source), weights, &sb_encoding_nvfp4_codes, &bytes,
                             self->error));
    if (bytes != codes->bytes.length)
        return SB_FAIL(self->error, UNSUPPORTED,
                       "%s: the tensor %s does not have one scale for each 16 weights, as NVFP4 does",
                       sb_source_path(self->source), weights->name);
    weights->matrix.data = (const uint8_t *)codes->bytes.bytes;
    SB_TRY(sb_attach_scales(self->source, self->map, weights, &outer->tensor, self->error));
    sb_scaled_tensor *attached = &self->map->tensors[self->map->count - 1];
    attached->divides = packed;
    attached->block_scales = blocks->tensor.matrix.data;
    set_aside(blocks);
    set_aside(outer);
    return packed ? show_as_weight(self, codes) : SAMEBITS_OK;
}

/* Activations and the KV cache have our own scales, and ComfyUI's marks say nothing that the shapes do not.
 */
static bool goes_unused(const char *name) {
    static const char *const endings[] = {".input_scale",        ".scale_input", "activation_scale",
                                          ".input_global_scale", ".k_scale",     ".v_scale",
                                          ".comfy_quant",        "scaled_fp8"};
    for (size_t i = 0; i < SB_COUNT(endings); i++)
        if (sb_ends_with(name, endings[i]))
            return true;
    return false;
}

sb_status sb_attach_stored_scales(sb_source *source, sb_names *tensors, bool in_folder, sb_error *error) {
    const size_t count = tensors->count;
    size_t fp8_count = 0;
    for (size_t i = 0; i < count; i++)
        fp8_count +=
            sb_takes_scales(((const sb_safetensor *)sb_names_at(tensors, i))->tensor.matrix.encoding);
    if (!fp8_count)
        return SAMEBITS_OK;
    const attacher self = {source, tensors, sb_create_scale_map(source, count, error), error};
    SB_TRY_MEMORY(self.map);
    for (size_t i = 0; i < count; i++) {
        sb_safetensor *stored = sb_names_at(tensors, i);
        if (goes_unused(stored->tensor.name))
            set_aside(stored);
        else if (stored->tensor.matrix.encoding == &sb_encoding_f8_e4m3)
            SB_TRY(attach_fp8(&self, &stored->tensor));
        else if (in_folder && strcmp(stored->dtype, "U8") == 0)
            SB_TRY(attach_nvfp4(&self, stored));
    }
    sb_finish_scale_map(self.map);
    return SAMEBITS_OK;
}
