/* Finds the cache and the token from the environment, and reads and writes the cache. */
#include "cache.h"

#include "base/os/file.h"
#include "base/os/mapping.h"
#include "base/os/output.h"
#include "base/sizes.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_NAME_LENGTH 1024
#define BLANKS " \t\r\n"

/* ---- Settings ---- */

const char *hub_setting(const char *variable) {
    const char *value = getenv(variable);
    return value && value[0] ? value : NULL;
}

bool hub_switch(const char *variable) {
    static const char *const yes[] = {"1", "on", "yes", "true"};
    const char *setting = hub_setting(variable);
    for (size_t i = 0; setting && i < SB_COUNT(yes); i++)
        if (sb_same_ignoring_case(setting, yes[i]))
            return true;
    return false;
}

static hub_text expand_tilde(const char *path) {
    if (path[0] != '~' || (path[1] && path[1] != '/'))
        return hub_format("%s", path);
    const char *home = hub_setting("HOME");
    struct passwd entry, *user = NULL;
    hub_text room;
    if (!home)
        home = getpwuid_r(getuid(), &entry, room.text, sizeof room.text, &user) == 0 && user ? user->pw_dir
                                                                                             : ".";
    return hub_format("%s%s", home, path + 1);
}

static hub_text hub_home(void) {
    const char *home = hub_setting("HF_HOME");
    if (home)
        return expand_tilde(home);
    const char *caches = hub_setting("XDG_CACHE_HOME");
    return hub_format("%s/huggingface", expand_tilde(caches ? caches : "~/.cache").text);
}

hub_text hub_cache_root(void) {
    const char *chosen = hub_setting("HF_HUB_CACHE");
    return chosen ? expand_tilde(chosen) : hub_format("%s/hub", hub_home().text);
}

void hub_cache_locate(hub_repository *repository) {
    const hub_text root = hub_cache_root();
    const int owner_length = (int)strcspn(repository->id, "/");
    const hub_text name =
        hub_format("models--%.*s--%s", owner_length, repository->id, repository->id + owner_length + 1);
    repository->folder = hub_format("%s/%s", root.text, name.text);
    repository->locks = hub_format("%s/.locks/%s", root.text, name.text);
}

static hub_text first_word(const char *text) {
    text += strspn(text, BLANKS);
    return hub_format("%.*s", (int)strcspn(text, BLANKS), text);
}

hub_text hub_token(void) {
    const char *token = hub_setting("HF_TOKEN"), *chosen = hub_setting("HF_TOKEN_PATH");
    if (hub_switch("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
        return (hub_text){""};
    const hub_text saved = chosen ? expand_tilde(chosen) : hub_format("%s/token", hub_home().text);
    return first_word(token ? token : hub_read_text(saved.text).text);
}

/* ---- Names ---- */

bool hub_is_safe_name(const char *name) {
    for (const char *at = name; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '\\' || at - name > MAX_NAME_LENGTH)
            return false;
    for (const char *part = name;;) {
        const size_t length = strcspn(part, "/");
        if (length <= 2 && strspn(part, ".") == length)
            return false;
        if (!part[length])
            return true;
        part += length + 1;
    }
}

bool hub_is_hex(const char *text, size_t length) {
    return strspn(text, "0123456789abcdef") == length && !text[length];
}

/* ---- Snapshots ---- */

hub_text hub_cache_path(const hub_repository *repository, const char *name) {
    return hub_format("%s/snapshots/%s%s%s", repository->folder.text, repository->commit, name[0] ? "/" : "",
                      name);
}

bool hub_cache_has(const hub_repository *repository, const char *name) {
    struct stat status;
    return lstat(hub_cache_path(repository, name).text, &status) == 0;
}

static sb_status add_entry(void *context, const char *path, const char *last_part, sb_error *error) {
    (void)last_part;
    hub_repository *repository = context;
    const char *name = path + strlen(hub_cache_path(repository, "").text) + 1;
    return !hub_is_safe_name(name) || hub_add_file(repository, name) ? SAMEBITS_OK : error->status;
}

static bool list_folder(hub_repository *repository, const char *name) {
    return !sb_list_folder(hub_cache_path(repository, name).text, add_entry, repository, repository->error);
}

bool hub_cache_list(hub_repository *repository) {
    hub_forget_files(repository);
    bool fine = list_folder(repository, "");
    const char *name;
    json_t *entry;
    /* New keys go to the end, so the loop reaches the subfolders too. */
    json_object_foreach(repository->files, name, entry) fine = fine && list_folder(repository, name);
    return fine;
}

bool hub_cannot_store(const hub_repository *repository) {
    const char *cause = repository->error->message;
    return hub_fail(repository, "%.*s; set HF_HOME to a writable folder", (int)strcspn(cause, ";"), cause);
}

bool hub_make_parents(const hub_repository *repository, const char *path) {
    return sb_make_parents(path, repository->error) == SAMEBITS_OK || hub_cannot_store(repository);
}

bool hub_cache_link(const hub_repository *repository, const char *name, const char *etag) {
    const hub_text path = hub_cache_path(repository, name);
    const hub_text blob = hub_format("%s/blobs/%s", repository->folder.text, etag);
    hub_text target = hub_format("../../blobs/%s", etag);
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/')) {
        const hub_text deeper = hub_format("../%s", target.text);
        target = deeper;
    }
    if (!hub_make_parents(repository, path.text))
        return false;
    struct stat linked, stored;
    if (stat(path.text, &linked) == 0 && stat(blob.text, &stored) == 0 && linked.st_ino == stored.st_ino)
        return true;
    unlink(path.text);
    /* On a file system without links, the snapshot holds the file itself. */
    if (symlink(target.text, path.text) == 0 || rename(blob.text, path.text) == 0)
        return true;
    return hub_fail(repository, "cannot create %s: %s", path.text, strerror(errno));
}

hub_text hub_linked_etag(const char *path) {
    hub_text target = {""};
    const char *slash =
        readlink(path, target.text, sizeof target.text - 1) > 0 ? strrchr(target.text, '/') : NULL;
    return hub_format("%s", slash ? slash + 1 : "");
}

/* ---- Small files ---- */

hub_text hub_read_text(const char *path) {
    hub_text contents = {""};
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        const ssize_t length = read(file, contents.text, sizeof contents.text - 1);
        contents.text[length < 0 ? 0 : length] = '\0';
        close(file);
    }
    return contents;
}

bool hub_write_text(const hub_repository *repository, const char *path, const char *text) {
    if (strcmp(hub_read_text(path).text, text) == 0)
        return true;
    return hub_make_parents(repository, path) &&
           (sb_write_whole_file(path, text, strlen(text), repository->error) == SAMEBITS_OK ||
            hub_cannot_store(repository));
}

bool hub_read_json(const hub_repository *repository, const char *path, json_t **root) {
    char *text;
    size_t length;
    *root = NULL;
    if (sb_read_text_file(path, &text, &length, repository->error) == SAMEBITS_OK)
        sb_json_from_text((sb_text){text, length}, SB_JSON_NUL | SB_JSON_HUGE_INTEGERS, root,
                          repository->error);
    free(text);
    return !hub_must_stop(repository);
}
