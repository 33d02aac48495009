#include "format/mapping.h"

#include "base/memory.h"
#include "base/sizes.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static sb_status map_descriptor(const char *path, int descriptor, sb_mapping *mapping, sb_error *error) {
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return SB_FAIL(error, FILE, "cannot read %s: %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode))
        return SB_FAIL(error, FILE, "%s is not a regular file; save the model to disk first", path);
    if (status.st_size == 0)
        return SB_FAIL(error, FILE, "%s is empty; download it again", path);
    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED && errno == ENOMEM)
        return SB_FAIL(error, MEMORY, "out of memory mapping the %.1f MiB of %s; use a smaller model",
                       SB_MEBIBYTES(status.st_size), path);
    if (bytes == MAP_FAILED)
        return SB_FAIL(error, FILE, "cannot map %s: %s", path, strerror(errno));
    *mapping = (sb_mapping){bytes, (size_t)status.st_size};
    return SAMEBITS_OK;
}

sb_status sb_map_file(const char *path, sb_mapping *mapping, sb_error *error) {
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return SB_FAIL(error, FILE, "cannot open %s: %s", path, strerror(errno));
    const sb_status status = map_descriptor(path, descriptor, mapping, error);
    close(descriptor);
    return status;
}

void sb_unmap_file(const sb_mapping *mapping) {
    munmap((void *)mapping->bytes, mapping->size);
}

char *sb_join_path(const char *folder, const char *name, sb_error *error) {
    const size_t length = strlen(folder);
    const size_t capacity = length + strlen(name) + 2;
    char *path = sb_allocate(capacity, 1, error);
    if (path)
        snprintf(path, capacity, "%s%s%s", folder, length && folder[length - 1] == '/' ? "" : "/", name);
    return path;
}

bool sb_path_is_present(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0 || errno != ENOENT;
}

bool sb_folder_has(const char *folder, const char *name) {
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path || sb_path_is_present(path);
}

bool sb_path_is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool holds(const sb_mapping *mapping, size_t offset, const char *text) {
    const size_t length = strlen(text);
    return offset + length <= mapping->size &&
           strncasecmp((const char *)mapping->bytes + offset, text, length) == 0;
}

static const char *recognise(const sb_mapping *mapping) {
    static const char web_page[] = "an HTML page, not a model file; download the file itself, not its page";
    static const char old_ggml[] = "in a ggml format older than GGUF; get the model as GGUF";
    static const struct {
        const char *start;
        const char *kind;
    } signatures[] = {
        {"version https://git-lfs", "a Git LFS pointer, not the file itself; run `git lfs pull`"},
        {"<!doctype", web_page},
        {"<html", web_page},
        {"<head", web_page},
        {"<?xml", "an XML error page, not a model file; download it again"},
        {"PK\3\4", "a zip archive or PyTorch checkpoint; use a GGUF file or a folder with safetensors"},
        {"lmgg", old_ggml},
        {"fmgg", old_ggml},
        {"tjgg", old_ggml},
    };
    size_t start = holds(mapping, 0, "\xef\xbb\xbf") ? 3 : 0;
    while (start < mapping->size && start < 256 && mapping->bytes[start] <= ' ')
        start++;
    for (size_t i = 0; i < SB_COUNT(signatures); i++)
        if (holds(mapping, start, signatures[i].start))
            return signatures[i].kind;
    /* Safetensors: a 64-bit length whose top byte is zero, then JSON. */
    if (holds(mapping, 8, "{") && mapping->bytes[7] == 0)
        return "a bare safetensors file; pass the folder that holds it and its config.json";
    return NULL;
}

sb_status sb_fail_wrong_kind(const char *path, const sb_mapping *mapping, const char *expected,
                             sb_error *error) {
    const char *kind = recognise(mapping);
    if (kind)
        return SB_FAIL(error, FILE, "%s is %s", path, kind);
    return SB_FAIL(error, FILE, "%s is not %s; check the path, or download it again", path, expected);
}

sb_status sb_fail_truncated(const char *path, const sb_mapping *mapping, const char *part, sb_error *error) {
    return SB_FAIL(error, FILE,
                   "%s is truncated: it ends at byte %zu, before the end of %s; if the download was "
                   "incomplete, download it again",
                   path, mapping->size, part);
}
