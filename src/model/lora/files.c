#include "model/lora/files.h"

#include "base/memory.h"
#include "base/os/file.h"
#include "base/sizes.h"
#include "format/gguf/gguf.h"
#include "format/reader.h"
#include "format/safetensors/safetensors.h"
#include "model/family.h"
#include "model/lora/config.h"

#include <math.h>
#include <stdlib.h>

#define PEFT_STEM "adapter_model"

/* The endings of a pair's down and up matrices, by llama.cpp, PEFT, DiffSynth, kohya and the older diffusers.
 */
static const char *const endings[][2] = {{".weight.lora_a", ".weight.lora_b"},
                                         {".lora_A.weight", ".lora_B.weight"},
                                         {".lora_A.default.weight", ".lora_B.default.weight"},
                                         {".lora_down.weight", ".lora_up.weight"},
                                         {".lora.down.weight", ".lora.up.weight"}};

typedef struct lora_file {
    sb_adapted_model model;
    sb_lora_namer *namer;
    sb_source *source;
    sb_names stored;
    json_t *config;
    sb_lora_pair *pairs;
    size_t count, capacity;
    sb_error *error;
} lora_file;

/* ---- Opening ---- */

static sb_status open_gguf(lora_file *self) {
    const char *path = sb_source_path(self->source);
    sb_text type = {"", 0};
    SB_TRY(sb_gguf_read(self->source, self->error));
    SB_TRY(sb_source_text(self->source, "adapter.type", SB_OPTIONAL, &type, self->error));
    if (!sb_text_equals(type, "lora"))
        return SB_FAIL(self->error, FILE,
                       "%s is no LoRA adapter; a GGUF file of one has the adapter.type lora", path);
    const sb_text own = sb_architecture_of(self->source), wanted = sb_architecture_of(self->model.source);
    if (sb_family_of(self->model.source)->read && !sb_text_same(own, wanted))
        return SB_FAIL(self->error, FILE, "%s is for the architecture %.*s, but the model has %.*s", path,
                       (int)SB_MIN(own.length, 64), own.bytes, (int)wanted.length, wanted.bytes);
    return sb_read_lora_config(self->source, NULL, &self->config, self->error);
}

static sb_status open_safetensors(lora_file *self, const char *folder) {
    SB_TRY(sb_safetensors_read(self->source, folder, PEFT_STEM, &self->stored, self->error));
    SB_TRY(sb_safetensors_add(self->source, &self->stored, self->error));
    return sb_read_lora_config(self->source, folder, &self->config, self->error);
}

static sb_status open_file(lora_file *self) {
    const char *path = sb_source_path(self->source);
    if (sb_path_is_folder(path))
        return open_safetensors(self, path);
    if (strcmp(sb_file_name(path), PEFT_STEM ".safetensors") == 0)
        return SB_FAIL(self->error, FILE, "%s needs its adapter_config.json; pass the folder that holds both",
                       path);
    sb_mapping file;
    SB_TRY(sb_source_map(self->source, path, &file, self->error));
    return sb_looks_like_safetensors(&file) ? open_safetensors(self, NULL) : open_gguf(self);
}

/* ---- Pairs ---- */

/* Gives the module's name if the tensor's has this ending, and else an empty one. */
static sb_name module_of(const char *name, const char *ending) {
    const size_t length = strlen(name), start = length - SB_MIN(length, strlen(ending));
    return sb_name_of("%.*s", strcmp(name + start, ending) == 0 ? (int)start : 0, name);
}

static const sb_tensor *find(const lora_file *self, const char *module, const char *ending) {
    return sb_source_tensor(self->source, sb_name_of("%s%s", module, ending).text);
}

/* kohya's files have an alpha for each module. */
static float factor_of(const lora_file *self, const char *module, uint32_t rank) {
    const sb_tensor *stored = find(self, module, ".alpha");
    if (!stored)
        return sb_lora_factor(self->config, module, rank);
    float alpha = NAN;
    if (stored->matrix.rows == 1 && stored->matrix.columns == 1)
        sb_matrix_floats(&stored->matrix, 0, &alpha);
    return alpha / (float)rank;
}

static sb_status add_pair(lora_file *self, const char *module, const sb_tensor *down, const sb_tensor *up) {
    sb_lora_pair pair = {
        .down = down->matrix, .up = up->matrix, .factor = factor_of(self, module, down->matrix.rows)};
    if (down->rank == 2 && up->rank == 2)
        self->namer(self->model.source, module, &pair);
    if (!sb_source_tensor(self->model.source, pair.tensor.text))
        return SB_FAIL(self->error, UNSUPPORTED,
                       "%s adapts %s, which %s lacks or cannot adapt; check the base model, or merge the "
                       "adapter into it",
                       sb_source_path(self->source), module, sb_source_path(self->model.source));
    SB_TRY_MEMORY(sb_reserve(&self->pairs, &self->capacity, self->count + 1, sizeof pair, self->error));
    self->pairs[self->count++] = pair;
    return SAMEBITS_OK;
}

static sb_status read_tensor(lora_file *self, const sb_tensor *tensor) {
    for (size_t i = 0; i < 2 * SB_COUNT(endings); i++) {
        const sb_name module = module_of(tensor->name, endings[i / 2][i % 2]);
        if (!module.text[0])
            continue;
        const sb_tensor *other = find(self, module.text, endings[i / 2][1 - i % 2]);
        if (!other)
            return SB_FAIL(self->error, FILE, "%s lacks the other half of the pair with %s",
                           sb_source_path(self->source), tensor->name);
        return i % 2 ? SAMEBITS_OK : add_pair(self, module.text, tensor, other);
    }
    /* PEFT saves a copy of an adapted output layer, which training leaves as it was. */
    if (module_of(tensor->name, ".alpha").text[0] ||
        module_of(tensor->name, "lm_head.base_layer.weight").text[0])
        return SAMEBITS_OK;
    return SB_FAIL(
        self->error, UNSUPPORTED,
        "%s has the tensor %s, which is no LoRA matrix of a linear layer; merge the adapter into the model",
        sb_source_path(self->source), tensor->name);
}

static sb_status read_lora(lora_file *self, samebits_lora given) {
    SB_TRY(sb_source_create(given.path, &self->source, self->error));
    SB_TRY(open_file(self));
    for (size_t i = 0; sb_source_tensor_at(self->source, i); i++)
        SB_TRY(read_tensor(self, sb_source_tensor_at(self->source, i)));
    return sb_source_vouch(
        self->source, sb_add_lora(self->model, given, self->pairs, self->count, self->error), self->error);
}

sb_status sb_read_loras(sb_adapted_model model, const samebits_lora *given, size_t count,
                        sb_lora_namer *namer, sb_error *error) {
    for (size_t i = 0; i < count; i++) {
        SB_NEED(given && given[i].path, "a path for each LoRA adapter", error);
        lora_file self = {model, namer, .error = error};
        const sb_status status = read_lora(&self, given[i]);
        free(self.pairs);
        json_decref(self.config);
        sb_names_free(&self.stored);
        sb_source_free(self.source);
        SB_TRY(status);
    }
    return SAMEBITS_OK;
}
