/* Turns a model's name into a path: it decides which commit to use. */
#include "base/memory.h"
#include "download.h"
#include "history.h"
#include "http.h"
#include "model.h"
#include "name.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KNOWN_FLAGS (2 * SAMEBITS_HUB_LORA - 1)

/* Sets the commit to the first that holds the model, or leaves `*name` NULL. */
static bool find_cached(hub_repository *repository, const char *history, bool with_weights,
                        const char **name) {
    for (const char *line = history; !*name && *line; line += HUB_COMMIT_LENGTH + 1) {
        memcpy(repository->commit, line, HUB_COMMIT_LENGTH);
        if (!hub_history_list(repository))
            return false;
        const char *chosen = hub_choose_model(repository);
        if (chosen && hub_model_is_cached(repository, chosen, with_weights))
            *name = chosen;
    }
    return true;
}

/* Another program may have fetched only a part of a folder, and a missing setting would change results
 * unseen. */
static bool learn_files(hub_repository *repository, bool is_writable) {
    if (!is_writable || !hub_list(repository, repository->commit, true))
        return !hub_must_stop(repository) && hub_cache_list(repository);
    return hub_history_note_files(repository) || !hub_must_stop(repository);
}

/* The notes are left out where they cannot be written, as in another user's cache. */
static const char *use_cached(hub_repository *repository, const char *name) {
    const bool is_writable = access(repository->folder.text, W_OK) == 0;
    if ((!name[0] && !repository->files_are_all && !learn_files(repository, is_writable)) ||
        !hub_download_model(repository, name))
        return NULL;
    hub_history_note(repository);
    return name;
}

static const char *use_newest(hub_repository *repository, bool has_history, bool was_cached) {
    const hub_text former = hub_format("%s", was_cached ? repository->commit : "");
    if (!hub_list(repository, repository->revision, false)) {
        const samebits_error cause = *repository->error;
        if (was_cached && !hub_must_stop(repository))
            sb_error_set(repository->error, cause.status,
                         "%s. The cached model was not updated; --no-update gives its path", cause.message);
        return NULL;
    }
    const char *name = hub_choose_model(repository);
    if (!name)
        return NULL;
    const bool moves = strcmp(former.text, repository->commit) != 0;
    /* The commit is noted last, so that an interrupted update leaves the older one in use. */
    if (!hub_download_model(repository, name) || (!hub_history_note_files(repository) && moves) ||
        (!hub_history_note(repository) && moves))
        return NULL;
    /* A tokenizer alone must not displace a commit that may have weights. */
    if ((hub_needs_weights(repository) || name[0] || !has_history) &&
        !hub_history_set_reference(repository) && moves)
        return NULL;
    if (was_cached && moves)
        hub_notify(repository, hub_format("updated %s from the commit %s to %s", repository->model,
                                          former.text, repository->commit));
    return name;
}

static const char *fetch(hub_repository *repository) {
    const bool updates = repository->repaired != NULL, offline = hub_is_offline();
    const char *name = NULL;
    /* Without a network, the newest commit is the one that any program saw last. */
    const hub_text history = hub_history_read(repository, updates && offline);
    /* A tokenizer is that of the cached weights, if there are any. */
    if (!find_cached(repository, history.text, true, &name) ||
        (!hub_needs_weights(repository) && !find_cached(repository, history.text, false, &name)))
        return NULL;
    if (name && (!updates || offline || hub_is_hex(repository->revision, HUB_COMMIT_LENGTH)))
        return use_cached(repository, name);
    return use_newest(repository, history.text[0], name != NULL);
}

static char *copy_path(const hub_repository *repository, const char *name) {
    const hub_text cached = hub_cache_path(repository, name);
    return sb_copy_text(cached.text, strlen(cached.text), repository->error);
}

static bool find_mmproj(const hub_repository *repository, const char *model, char **mmproj) {
    const char *name = hub_choose_mmproj(repository, model);
    if (name && !hub_download_if_possible(repository, name))
        return false;
    if (!name || access(hub_cache_path(repository, name).text, F_OK) != 0)
        return true;
    return (*mmproj = copy_path(repository, name)) != NULL;
}

static char *find_path(hub_repository *repository, char **mmproj) {
    if (!sb_starts_with(repository->model, HUB_PREFIX))
        return sb_copy_text(repository->model, strlen(repository->model), repository->error);
    const bool updates = repository->options.flags & SAMEBITS_HUB_UPDATE;
    repository->files = json_object();
    repository->repaired = updates ? json_object() : NULL;
    if (!hub_check_memory(repository, repository->files && (repository->repaired || !updates)) ||
        !hub_parse_name(repository))
        return NULL;
    hub_cache_locate(repository);
    const char *name = fetch(repository);
    char *path = name ? copy_path(repository, name) : NULL;
    if (!path || !mmproj || find_mmproj(repository, name, mmproj))
        return path;
    free(path);
    return NULL;
}

samebits_status samebits_hub_resolve_with_mmproj(const char *model, const samebits_hub_options *options,
                                                 char **path, char **mmproj, samebits_error *error) {
    sb_error cause = {0};
    hub_repository repository = {.model = model, .revision = "main", .error = &cause};
    *path = NULL;
    if (mmproj)
        *mmproj = NULL;
    SB_TRY(sb_read_options(&repository.options, sizeof repository.options, options, error));
    if (repository.options.flags > KNOWN_FLAGS)
        return SB_FAIL(error, UNSUPPORTED, "a flag was set that needs a newer samebits library");
    *path = find_path(&repository, mmproj);
    json_decref(repository.files);
    json_decref(repository.repaired);
    if (!*path && error)
        *error = cause;
    return *path ? SAMEBITS_OK : cause.status;
}

samebits_status samebits_hub_resolve(const char *model, const samebits_hub_options *options, char **path,
                                     samebits_error *error) {
    return samebits_hub_resolve_with_mmproj(model, options, path, NULL, error);
}
