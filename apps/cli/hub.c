/* Decides which files a model needs. */
#include "hub.h"

#include "hub_download.h"
#include "hub_pipeline.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PREFIX "hf:"
#define WEIGHTS "model.safetensors"
#define WEIGHTS_INDEX "model.safetensors.index.json"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._"

static bool parse_model(hub_repository *repository) {
    const char *id = repository->model + strlen(PREFIX);
    const size_t owner = strspn(id, NAME_CHARACTERS);
    const size_t length = id[owner] == '/' ? owner + 1 + strspn(id + owner + 1, NAME_CHARACTERS) : 0;
    if (!length || length >= sizeof repository->id || (id[length] && id[length] != '/') ||
        !hub_is_safe_name(id))
        return hub_fail(repository, "write a model on the hub as hf:OWNER/NAME or hf:OWNER/NAME/FILE");
    memcpy(repository->id, id, length);
    repository->file = id[length] ? id + length + 1 : NULL;
    return true;
}

/* ---- GGUF files ---- */

typedef struct shard_name {
    int stem_length;
    unsigned number;
    unsigned count; /* 0 for a file that is no shard */
} shard_name;

static shard_name parse_shard(const char *name) {
    static const char pattern[] = "-#####-of-#####.gguf";
    const size_t length = strlen(name);
    if (length < strlen(pattern))
        return (shard_name){0};
    const char *suffix = name + length - strlen(pattern);
    for (size_t i = 0; pattern[i]; i++)
        if (pattern[i] == '#' ? suffix[i] < '0' || suffix[i] > '9' : suffix[i] != pattern[i])
            return (shard_name){0};
    return (shard_name){(int)(suffix - name), (unsigned)strtoul(suffix + 1, NULL, 10),
                        (unsigned)strtoul(suffix + strlen("-#####-of-"), NULL, 10)};
}

/* The file to open for a model: whisper.cpp's, or GGUF that is no later shard and no sidecar. */
static bool starts_a_model(const char *name) {
    const char *extension = strrchr(name, '.'), *slash = strrchr(name, '/');
    if (extension && strcmp(extension, ".bin") == 0)
        return strncmp(name, "ggml-", strlen("ggml-")) == 0;
    return extension && strcmp(extension, ".gguf") == 0 && parse_shard(name).number <= 1 &&
           !strstr(name, "mmproj") && strncmp(slash ? slash + 1 : name, "mtp-", strlen("mtp-")) != 0;
}

/* ---- Choosing ---- */

static bool is_model_folder(const hub_repository *repository) {
    if (hub_has_file(repository, HUB_PIPELINE_INDEX))
        return true;
    if (repository->need == HUB_TOKENIZER && hub_has_file(repository, "tokenizer.json"))
        return true;
    return hub_has_file(repository, "config.json") &&
           (hub_has_file(repository, WEIGHTS) || hub_has_file(repository, WEIGHTS_INDEX));
}

/* Gives one of the listed files, or "" for the whole folder. */
static const char *choose(const hub_repository *repository) {
    if (repository->file && hub_has_file(repository, repository->file))
        return repository->file;
    if (!repository->file && is_model_folder(repository))
        return "";
    const char *model = NULL;
    size_t models = 0;
    hub_text list = {""};
    for (size_t i = 0; i < repository->file_count; i++) {
        if (!starts_a_model(repository->files[i]))
            continue;
        const size_t used = strlen(list.text);
        model = repository->files[i];
        snprintf(list.text + used, sizeof list.text - used, "%s%s", models++ ? ", " : "", model);
    }
    if (models == 1 && !repository->file)
        return model;
    if (repository->file)
        hub_fail(repository, "there is no such file%s%s", models ? "; choose one of: " : "; check the name",
                 list.text);
    else if (models)
        hub_fail(repository, "choose a file, as " PREFIX "%s/FILE: %s", repository->id, list.text);
    else
        hub_fail(repository, "there is no GGUF file, and no config.json with safetensors weights");
    return NULL;
}

static const char *choose_cached(hub_repository *repository) {
    return hub_cache_list(repository) ? choose(repository) : NULL;
}

#ifdef SB_DOWNLOADS

/* ---- Downloading ---- */

static bool download_file(const hub_repository *repository, const char *name) {
    const shard_name shard = parse_shard(name);
    for (unsigned number = 1; number <= shard.count; number++) {
        const hub_text sibling =
            hub_format("%.*s-%05u-of-%05u.gguf", shard.stem_length, name, number, shard.count);
        if (!hub_download(repository, sibling.text))
            return false;
    }
    return hub_download(repository, name);
}

/* The library reads the config before the weights, so it can refuse a model before they are fetched. */
static bool config_is_supported(const hub_repository *repository) {
    const hub_text folder = hub_cache_path(repository, "");
    samebits_file *file = NULL;
    const samebits_status status = samebits_file_open(folder.text, &file, repository->error);
    samebits_file_close(file);
    return status != SAMEBITS_ERROR_UNSUPPORTED;
}

static bool download_folder(const hub_repository *repository) {
    static const char *const companions[] = {"config.json",
                                             "tokenizer.json",
                                             "tokenizer_config.json",
                                             "generation_config.json",
                                             "chat_template.jinja",
                                             "additional_chat_templates/tool_use.jinja",
                                             "1_Pooling/config.json",
                                             "modules.json",
                                             "sentence_bert_config.json",
                                             "config_sentence_transformers.json"};
    if (hub_has_file(repository, HUB_PIPELINE_INDEX) && repository->need != HUB_TOKENIZER)
        return hub_download_pipeline(repository);
    if (repository->need != HUB_TOKENIZER &&
        (!hub_download(repository, "config.json") || !config_is_supported(repository)))
        return false;
    for (size_t i = 0; i < sizeof companions / sizeof *companions; i++)
        if (hub_has_file(repository, companions[i]) && !hub_download(repository, companions[i]))
            return false;
    if (repository->need == HUB_TOKENIZER)
        return true;
    if (hub_has_file(repository, WEIGHTS))
        return hub_download(repository, WEIGHTS);
    return hub_download(repository, WEIGHTS_INDEX) && hub_download_indexed(repository, WEIGHTS_INDEX);
}

static const char *fetch(hub_repository *repository) {
    const bool offline = hub_switch("HF_HUB_OFFLINE");
    const bool cached = choose_cached(repository) != NULL;
    if (!cached && offline) {
        hub_fail(repository,
                 "no such model is cached in %s; name the file, or unset HF_HUB_OFFLINE to download it",
                 repository->folder.text);
        return NULL;
    }
    if (offline || !hub_list(repository, cached))
        return cached ? choose_cached(repository) : NULL;
    const char *name = choose(repository);
    if (!name || !(name[0] ? download_file(repository, name) : download_folder(repository)))
        return NULL;
    /* A tokenizer alone must not displace an older commit that may have weights. */
    if (repository->need == HUB_TOKENIZER && !name[0] && cached)
        return name;
    /* Only now, so that an interrupted update leaves the older commit usable without a network. */
    return hub_cache_set_main(repository) ? name : NULL;
}

#else

static const char *fetch(hub_repository *repository) {
    const char *name = choose_cached(repository);
    if (!name)
        hub_fail(repository,
                 "no such model is cached in %s, and this build cannot download; run `hf download %s`",
                 repository->folder.text, repository->id);
    return name;
}

#endif

static bool find_path(hub_repository *repository, char **path) {
    if (strncmp(repository->model, PREFIX, strlen(PREFIX)) != 0) {
        *path = strdup(repository->model);
    } else {
        if (!parse_model(repository))
            return false;
        hub_cache_locate(repository);
        const char *name = fetch(repository);
        if (!name)
            return false;
        const hub_text cached = hub_cache_path(repository, name);
        *path = strdup(cached.text);
    }
    return *path || hub_fail(repository, "out of memory");
}

bool hub_resolve(const char *model, hub_need need, char **path, samebits_error *error) {
    samebits_error cause = {0};
    hub_repository repository = {.model = model, .need = need, .error = &cause};
    *path = NULL;
    const bool found = find_path(&repository, path);
    hub_forget_files(&repository);
    if (!found && error)
        *error = cause;
    return found;
}
