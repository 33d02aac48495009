#include "base/os/output.h"

#include "base/os/descriptor.h"
#include "base/os/file.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAME_ATTEMPTS 100
#define MOST_LINKS 40

static void note(sb_output *output, bool succeeded) {
    if (!succeeded && !output->failure)
        output->failure = errno ? errno : EIO;
}

/* ---- Where it goes ---- */

/* Returns false if the result is too long. `name` may lie in `path`. */
static bool join(char path[PATH_MAX], const char *folder, const char *name) {
    char joined[PATH_MAX];
    const bool fits = snprintf(joined, PATH_MAX, "%s/%s", strcmp(folder, "/") ? folder : "", name) < PATH_MAX;
    memcpy(path, joined, strlen(joined) + 1);
    return fits;
}

/* realpath will not do: it follows a descriptor's link on to its file, and fails if the file does not exist
 * yet. */
static bool follow_links(sb_output *output) {
    char descriptors[PATH_MAX], folder[PATH_MAX], text[PATH_MAX];
    const bool has_descriptors = realpath("/dev/fd", descriptors);
    for (int links = 0; links < MOST_LINKS; links++) {
        const char *name = sb_file_name(output->target);
        snprintf(text, sizeof text, "%.*s", (int)(name - output->target), output->target);
        if (!realpath(*text ? text : ".", folder))
            return false;
        if (has_descriptors && !strcmp(folder, descriptors) && *name && !name[strspn(name, "0123456789")]) {
            output->descriptor = (int)strtol(name, NULL, 10);
            return true;
        }
        errno = ENAMETOOLONG;
        if (!join(output->target, folder, name))
            return false;
        const ssize_t length = readlink(output->target, text, sizeof text - 1);
        if (length < 0)
            return true;
        text[length] = '\0';
        if (!join(output->target, text[0] == '/' ? "/" : folder, text + (text[0] == '/')))
            return false;
    }
    errno = ELOOP;
    return false;
}

static sb_status cannot_create(const char *path, sb_error *error) {
    if (errno == ENOMEM)
        return SB_FAIL(error, MEMORY, "out of memory creating %s", path);
    return SB_FAIL(error, FILE, "cannot create %s: %s; choose another path", path, strerror(errno));
}

static bool is_in_hub_cache(const char *path) {
    return sb_path_matches(path, "*/models--*/blobs/*") || sb_path_matches(path, "*/models--*/snapshots/*");
}

sb_status sb_output_locate(sb_output *output, const char *path, sb_error *error) {
    *output = (sb_output){.descriptor = -1};
    if (snprintf(output->path, PATH_MAX, "%s", path) >= PATH_MAX)
        return SB_FAIL(error, FILE, "the output path is too long: %s", path);
    memcpy(output->target, output->path, PATH_MAX);
    if (!follow_links(output))
        return cannot_create(path, error);
    struct stat existing;
    if (stat(output->target, &existing) != 0)
        return SAMEBITS_OK;
    if (S_ISDIR(existing.st_mode))
        return SB_FAIL(error, FILE, "cannot write %s: it is a folder, not a regular file; name another",
                       path);
    if (is_in_hub_cache(output->target))
        return SB_FAIL(error, ARGUMENT,
                       "%s is a downloaded model's file in the hub's cache, and may be an input; write the "
                       "output elsewhere",
                       path);
    return SAMEBITS_OK;
}

sb_status sb_output_check_ending(const char *path, const char *ending, sb_error *error) {
    static const char *const known[] = {
        ".npy",  ".npz",  ".json", ".jsonl", ".csv",         ".tsv",  ".txt",  ".parquet",
        ".pt",   ".pth",  ".pkl",  ".h5",    ".safetensors", ".onnx", ".gguf", ".png",
        ".jpg",  ".jpeg", ".webp", ".gif",   ".bmp",         ".tif",  ".tiff", ".avif",
        ".heic", ".jxl",  ".svg",  ".pdf",   ".gz",          ".zip",  NULL};
    const char *given = strrchr(path, '.');
    for (const char *const *other = known; given && *other; other++)
        if (sb_same_ignoring_case(given, *other) && strcmp(*other, ending) != 0)
            return SB_FAIL(error, ARGUMENT, "%s would not hold what its name says; end the name in %s", path,
                           ending);
    return SAMEBITS_OK;
}

sb_status sb_output_fail_as_input(const char *path, const char *input, sb_error *error) {
    return SB_FAIL(error, ARGUMENT,
                   "%s is also an input (%s), which writing would destroy; name another output", path, input);
}

/* ---- Writing ---- */

static FILE *open_stream(const char *path, int flags) {
    const int descriptor = open(path, O_WRONLY | O_CLOEXEC | flags, 0666);
    if (descriptor < 0)
        return NULL;
    FILE *stream = sb_private_stream(descriptor, "wb");
    const int failure = errno;
    close(descriptor);
    if (!stream && flags & O_EXCL)
        unlink(path);
    errno = failure;
    return stream;
}

/* mkstemp would ignore the umask. In a container, a run that was killed may have had the same process id. */
static FILE *create_temporary(sb_output *output) {
    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
        snprintf(output->temporary, sizeof output->temporary, "%s.%d-%d.partial", output->target,
                 (int)getpid(), attempt);
        FILE *stream = open_stream(output->temporary, O_CREAT | O_EXCL);
        if (stream || errno != EEXIST)
            return stream;
    }
    return NULL;
}

sb_status sb_output_open(sb_output *output, const char *path, sb_error *error) {
    SB_TRY(sb_output_locate(output, path, error));
    if (output->descriptor >= 0) {
        output->stream = sb_private_stream(output->descriptor, "wb");
        if (!output->stream && errno != ENOMEM)
            return SB_FAIL(error, FILE, "cannot write %s: it is not open for writing; name a file", path);
        return output->stream ? SAMEBITS_OK : cannot_create(path, error);
    }
    struct stat existing;
    const bool exists = stat(path, &existing) == 0, in_place = exists && !S_ISREG(existing.st_mode);
    output->stream = in_place ? open_stream(path, O_APPEND) : create_temporary(output);
    if (!output->stream)
        return cannot_create(path, error);
    /* A private file stays private, where the file system has modes. */
    if (exists && !in_place)
        fchmod(fileno(output->stream), existing.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));
    return SAMEBITS_OK;
}

sb_status sb_output_resume(sb_output *output, const char *path, const char *ending, sb_error *error) {
    *output = (sb_output){.descriptor = -1, .is_resumable = true};
    snprintf(output->target, PATH_MAX, "%s", path);
    errno = ENAMETOOLONG;
    if (snprintf(output->path, PATH_MAX, "%s%s", path, ending) < PATH_MAX)
        output->stream = open_stream(output->path, O_CREAT | O_APPEND);
    if (!output->stream)
        return cannot_create(output->path, error);
    memcpy(output->temporary, output->path, PATH_MAX);
    /* Without a buffer, a process that is killed loses nothing that it wrote. */
    setbuf(output->stream, NULL);
    sb_file_info file = {0};
    note(output, sb_descriptor_info(fileno(output->stream), &file));
    output->position = file.size;
    return SAMEBITS_OK;
}

void sb_output_truncate(sb_output *output, uint64_t size) {
    note(output, ftruncate(fileno(output->stream), (off_t)size) == 0);
    output->position = size;
}

void sb_output_write(sb_output *output, const void *bytes, size_t size) {
    if (size && !output->failure)
        note(output, fwrite(bytes, size, 1, output->stream) == 1);
    output->position += size;
}

sb_status sb_output_check(const sb_output *output, sb_error *error) {
    if (output->failure)
        return SB_FAIL(error, FILE, "cannot write %s: %s", output->path, strerror(output->failure));
    return SAMEBITS_OK;
}

sb_status sb_output_close(sb_output *output, sb_status status, sb_error *error) {
    if (!output->stream)
        return status;
    const bool is_file = output->temporary[0];
    if (status == SAMEBITS_OK)
        note(output, fflush(output->stream) == 0 && !ferror(output->stream) &&
                         (!is_file || fsync(fileno(output->stream)) == 0));
    note(output, fclose(output->stream) == 0);
    output->stream = NULL;
    if (status == SAMEBITS_OK && !output->failure && is_file)
        note(output, rename(output->temporary, output->target) == 0);
    if (status == SAMEBITS_OK)
        status = sb_output_check(output, error);
    if (status != SAMEBITS_OK && is_file && !output->is_resumable)
        unlink(output->temporary);
    return status;
}

sb_status sb_write_whole_file(const char *path, const void *bytes, size_t size, sb_error *error) {
    sb_output output;
    SB_TRY(sb_output_open(&output, path, error));
    sb_output_write(&output, bytes, size);
    return sb_output_close(&output, SAMEBITS_OK, error);
}
