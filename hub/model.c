/* Chooses a model among a commit's files, and fetches the files that it needs. */
#include "model.h"

#include "base/model_folder.h"
#include "base/os/file.h"
#include "base/sizes.h"
#include "base/text.h"
#include "download.h"
#include "samebits/file.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define PIPELINE_INDEX "model_index.json"
#define WEIGHTS "model.safetensors"
#define WEIGHTS_INDEX "model.safetensors.index.json"
#define ADAPTER "adapter_model.safetensors"
#define FIVE_DIGITS "[0-9][0-9][0-9][0-9][0-9]"

/* ---- GGUF files ---- */

typedef struct shard_name {
    int stem_length;
    unsigned number;
    unsigned count; /* 0 for a file that is no shard */
} shard_name;

static shard_name parse_shard(const char *name) {
    if (!sb_path_matches(name, "*-" FIVE_DIGITS "-of-" FIVE_DIGITS ".gguf"))
        return (shard_name){0};
    const char *suffix = name + strlen(name) - strlen("-#####-of-#####.gguf");
    return (shard_name){(int)(suffix - name), (unsigned)strtoul(suffix + 1, NULL, 10),
                        (unsigned)strtoul(suffix + strlen("-#####-of-"), NULL, 10)};
}

bool hub_starts_a_file(const char *name) {
    return sb_path_matches(name, "ggml-*.bin") ||
           (sb_path_matches(name, "*.gguf") && parse_shard(name).number <= 1);
}

bool hub_is_part_of(const char *model, const char *name) {
    const shard_name first = parse_shard(model), other = parse_shard(name);
    return !strcmp(model, name) ||
           (first.count && first.count == other.count && first.stem_length == other.stem_length &&
            !strncmp(model, name, (size_t)first.stem_length));
}

/* A companion of another file is no model. */
static bool starts_a_model(const char *name) {
    return hub_starts_a_file(name) && !strstr(name, "mmproj") &&
           !sb_path_matches(sb_file_name(name), "mtp-*");
}

/* The type must end the name, before any shard's number, so that Q4_K is not Q4_K_M and F16 is not BF16. */
static bool ends_in_type(const char *name, const char *quant) {
    const shard_name shard = parse_shard(name);
    const size_t stem = shard.count ? (size_t)shard.stem_length : (size_t)(strrchr(name, '.') - name);
    const size_t length = strlen(quant);
    return stem >= length && sb_text_starts_ignoring_case(sb_text_of(name + stem - length), quant) &&
           (stem == length || strchr("-._/", name[stem - length - 1]));
}

bool hub_has_quant(const char *name, const char *quant) {
    return starts_a_model(name) && ends_in_type(name, quant);
}

/* ---- Choosing ---- */

static bool finds_tokenizer(const hub_repository *repository,
                            bool has(const hub_repository *, const char *)) {
    return has(repository, "tokenizer.json") || has(repository, "vocab.json") || has(repository, "vocab.txt");
}

/* Any other form of the weights goes before PyTorch's own. */
static bool has_only_pickles(const hub_repository *repository) {
    const char *name;
    json_t *entry;
    json_object_foreach(repository->files, name, entry) {
        if (starts_a_model(name))
            return false;
    }
    return hub_has_file(repository, SB_PICKLED_WEIGHTS) || hub_has_file(repository, SB_PICKLED_INDEX);
}

static bool has_safetensors(const hub_repository *repository) {
    return hub_has_file(repository, WEIGHTS) || hub_has_file(repository, WEIGHTS_INDEX);
}

/* A repository with nothing else gives its adapter unasked, so that it can be updated and listed. */
static bool takes_adapter(const hub_repository *repository) {
    if (!hub_has_file(repository, ADAPTER) || repository->options.flags & SAMEBITS_HUB_LORA)
        return hub_has_file(repository, ADAPTER);
    const char *name;
    json_t *entry;
    json_object_foreach(repository->files, name, entry) {
        if (hub_starts_a_file(name))
            return false;
    }
    return hub_needs_weights(repository) && !has_safetensors(repository) && !has_only_pickles(repository);
}

bool hub_is_model_folder(const hub_repository *repository) {
    if (repository->options.flags & SAMEBITS_HUB_LORA || takes_adapter(repository))
        return takes_adapter(repository);
    if (hub_has_file(repository, PIPELINE_INDEX))
        return true;
    if (!hub_needs_weights(repository) && finds_tokenizer(repository, hub_has_file))
        return true;
    return hub_has_file(repository, "config.json") &&
           (has_safetensors(repository) || has_only_pickles(repository));
}

/* llama.cpp prefers these types, in this order. */
static const char *find_usual_quant(const hub_repository *repository) {
    static const char *const usual[] = {"Q4_K_M", "Q8_0"};
    const char *name;
    json_t *entry;
    for (size_t i = 0; i < SB_COUNT(usual); i++) {
        json_object_foreach(repository->files, name, entry) {
            if (hub_has_quant(name, usual[i]))
                return usual[i];
        }
    }
    return NULL;
}

const char *hub_choose_model(const hub_repository *repository) {
    if (repository->file && hub_has_file(repository, repository->file))
        return repository->file;
    if (!repository->file && !repository->quant && hub_is_model_folder(repository))
        return "";
    const bool takes_usual = !repository->quant && repository->options.flags & SAMEBITS_HUB_USUAL_QUANT;
    const char *name, *model = NULL, *quant = takes_usual ? find_usual_quant(repository) : repository->quant;
    size_t matches = 0;
    hub_text list = {""};
    json_t *entry;
    json_object_foreach(repository->files, name, entry) {
        if (!starts_a_model(name))
            continue;
        sb_list_append(list.text, sizeof list.text, name);
        if (!repository->file && (!quant || hub_has_quant(name, quant))) {
            model = name;
            matches++;
        }
    }
    if (matches == 1)
        return model;
    if (!matches && (repository->file || repository->quant))
        hub_fail(repository, "there is no such file%s%s",
                 list.text[0] ? "; choose one of: " : "; check the name", list.text);
    else if (matches)
        hub_fail(repository, "choose a file, as %.*s/FILE: %s",
                 (int)(repository->quant ? repository->quant - 1 - repository->model : INT_MAX),
                 repository->model, list.text);
    else if (repository->options.flags & SAMEBITS_HUB_LORA)
        hub_fail(repository, "there is no " ADAPTER " and no GGUF file; name the adapter's file, as %s/FILE",
                 repository->model);
    else
        hub_fail(repository, "there is no GGUF file, and no config.json with safetensors or PyTorch weights");
    return NULL;
}

/* Gives 0 for a file that is not the model's tower. The nearest folder counts most, then a name of the form
 * mmproj-MODEL-TYPE, and then the type. */
static size_t rank_mmproj(const char *name, const char *model) {
    static const char *const types[] = {"Q8_0", "F32", "BF16", "F16"};
    const char *base = sb_file_name(name);
    const size_t folder = (size_t)(base - name);
    if (!sb_path_matches(base, "*mmproj*.gguf") || strncmp(name, model, folder) != 0)
        return 0;
    const char *stem = sb_starts_with(base, "mmproj-") ? base + strlen("mmproj-") : "";
    const char *dash = strrchr(stem, '-');
    const size_t shared =
        dash && !strncmp(stem, sb_file_name(model), (size_t)(dash - stem)) ? (size_t)(dash - stem) : 0;
    size_t type = SB_COUNT(types);
    while (type && !ends_in_type(name, types[type - 1]))
        type--;
    return (folder * NAME_MAX + shared) * 8 + type + 1;
}

const char *hub_choose_mmproj(const hub_repository *repository, const char *model) {
    const char *name, *best = NULL;
    size_t highest = 0;
    json_t *entry;
    if (!starts_a_model(model))
        return NULL;
    json_object_foreach(repository->files, name, entry) {
        const size_t rank = rank_mmproj(name, model);
        if (rank > highest || (best && rank == highest && strcmp(name, best) < 0)) {
            best = name;
            highest = rank;
        }
    }
    return best;
}

static bool has_cached_weights(const hub_repository *repository) {
    return hub_cache_has(repository, WEIGHTS) || hub_cache_has(repository, WEIGHTS_INDEX) ||
           hub_cache_has(repository, SB_PICKLED_WEIGHTS) || hub_cache_has(repository, SB_PICKLED_INDEX);
}

bool hub_model_is_cached(const hub_repository *repository, const char *name, bool with_weights) {
    if (name[0])
        return hub_cache_has(repository, name);
    if (takes_adapter(repository))
        return hub_cache_has(repository, ADAPTER);
    return hub_cache_has(repository, PIPELINE_INDEX) || has_cached_weights(repository) ||
           (!with_weights && finds_tokenizer(repository, hub_cache_has));
}

/* ---- Downloading ---- */

static bool each_shard(const hub_repository *repository, const char *name,
                       bool fetch(const hub_repository *, const char *)) {
    const shard_name shard = parse_shard(name);
    for (unsigned number = 1; number <= shard.count; number++) {
        const hub_text sibling =
            hub_format("%.*s-%05u-of-%05u.gguf", shard.stem_length, name, number, shard.count);
        if (!fetch(repository, sibling.text))
            return false;
    }
    return true;
}

/* An encoding that we lack may first appear in the last shard. */
static bool download_file(const hub_repository *repository, const char *name) {
    return each_shard(repository, name, hub_preview) && each_shard(repository, name, hub_download) &&
           hub_download(repository, name);
}

static bool download_indexed(const hub_repository *repository, const char *index_name) {
    json_auto_t *index = NULL;
    bool fine = hub_read_json(repository, hub_cache_path(repository, index_name).text, &index);
    json_t *weight_map = json_object_get(index, "weight_map");
    const int folder_length = (int)(sb_file_name(index_name) - index_name);
    const char *tensor;
    json_t *shard;
    json_object_foreach(weight_map, tensor, shard) {
        if (fine && json_is_string(shard)) {
            const hub_text name = hub_format("%.*s%s", folder_length, index_name, json_string_value(shard));
            fine = hub_download(repository, name.text);
        }
    }
    return fine;
}

static bool download_if_listed(const hub_repository *repository, const char *name) {
    return !hub_has_file(repository, name) || hub_download(repository, name);
}

/* Fetches a file of weights, or else its index and the shards that the index names. */
static bool download_weights(const hub_repository *repository, const char *name) {
    const hub_text index = hub_format("%s.index.json", name);
    if (hub_has_file(repository, name))
        return hub_download(repository, name);
    return hub_download(repository, index.text) && download_indexed(repository, index.text);
}

/* Fetches the small files that the library reads in a folder, whose name is empty or ends in a slash. */
static bool download_settings(const hub_repository *repository, const char *folder) {
    const hub_text tokenizer = hub_format("%stokenizer.json", folder);
    const char *name;
    json_t *entry;
    json_object_foreach(repository->files, name, entry) {
        const sb_folder_role role =
            sb_starts_with(name, folder) ? sb_role_in_folder(name + strlen(folder)) : SB_ROLE_NONE;
        const bool is_read = role == SB_ROLE_SETTINGS ||
                             (role == SB_ROLE_VOCABULARY && !hub_has_file(repository, tokenizer.text));
        if (is_read && !hub_download(repository, name))
            return false;
    }
    return true;
}

/* The library reads the config first, so it can refuse a model before gigabytes of weights are fetched. */
static bool config_is_supported(const hub_repository *repository) {
    samebits_file *file = NULL;
    const samebits_status status =
        samebits_file_open(hub_cache_path(repository, "").text, &file, repository->error);
    samebits_file_close(file);
    return status != SAMEBITS_ERROR_UNSUPPORTED && !hub_must_stop(repository);
}

/* Each module of a sentence-transformers model has a folder, of any name. */
static bool download_modules(const hub_repository *repository) {
    json_auto_t *modules = NULL;
    bool fine = hub_read_json(repository, hub_cache_path(repository, "modules.json").text, &modules);
    for (size_t i = 0; fine && i < json_array_size(modules); i++) {
        const char *folder = json_string_value(json_object_get(json_array_get(modules, i), "path"));
        const hub_text config = hub_format("%s/config.json", folder ? folder : "");
        const hub_text weights = hub_format("%s/" WEIGHTS, folder ? folder : "");
        const hub_text pickled = hub_format("%s/" SB_PICKLED_WEIGHTS, folder ? folder : "");
        fine = download_if_listed(repository, config.text) &&
               download_if_listed(repository,
                                  hub_has_file(repository, weights.text) ? weights.text : pickled.text);
    }
    return fine;
}

/* These say how pictures are cut up. The library needs the second, and reads the first where it exists. */
static bool download_processor(const hub_repository *repository) {
    static const char *const names[] = {"processor_config.json", "preprocessor_config.json"};
    json_auto_t *config = NULL;
    if (!hub_read_json(repository, hub_cache_path(repository, "config.json").text, &config))
        return false;
    for (size_t i = 0; json_object_get(config, "vision_config") && i < SB_COUNT(names); i++) {
        if (!hub_has_file(repository, names[i]))
            continue;
        if (!hub_download_if_possible(repository, names[i]))
            return false;
        if (!hub_cache_has(repository, names[i]))
            break;
    }
    return true;
}

static bool download_part(const hub_repository *repository, uint64_t left_out, const char *folder,
                          const char *stem) {
    const hub_text config = hub_format("%s/config.json", folder);
    const hub_text weights = hub_format("%s/%s.safetensors", folder, stem);
    return repository->options.flags & left_out ||
           (hub_download(repository, config.text) && download_weights(repository, weights.text));
}

static bool download_pipeline(const hub_repository *repository) {
    return hub_download(repository, PIPELINE_INDEX) &&
           download_if_listed(repository, "scheduler/scheduler_config.json") &&
           (hub_cache_has(repository, "transformer/config.json") || config_is_supported(repository)) &&
           download_settings(repository, "tokenizer/") &&
           download_part(repository, SAMEBITS_HUB_NO_VAE, "vae", "diffusion_pytorch_model") &&
           download_part(repository, SAMEBITS_HUB_NO_TEXT_ENCODER, "text_encoder", "model") &&
           download_part(repository, SAMEBITS_HUB_NO_TRANSFORMER, "transformer", "diffusion_pytorch_model");
}

static bool download_folder(const hub_repository *repository) {
    if (takes_adapter(repository))
        return hub_download(repository, "adapter_config.json") && hub_download(repository, ADAPTER);
    if (!hub_needs_weights(repository))
        return download_settings(repository, "");
    if (hub_has_file(repository, PIPELINE_INDEX))
        return download_pipeline(repository);
    if (!has_cached_weights(repository) &&
        (!hub_download(repository, "config.json") || !download_if_listed(repository, "adapter_config.json") ||
         !config_is_supported(repository)))
        return false;
    return download_settings(repository, "") && download_modules(repository) &&
           download_processor(repository) &&
           download_weights(repository, has_safetensors(repository) ? WEIGHTS : SB_PICKLED_WEIGHTS);
}

bool hub_download_model(const hub_repository *repository, const char *name) {
    return name[0] ? download_file(repository, name) : download_folder(repository);
}
