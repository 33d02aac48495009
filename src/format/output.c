#include "format/output.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAME_ATTEMPTS 100

static void note(sb_output *output, bool succeeded) {
    if (!succeeded && !output->failure)
        output->failure = errno ? errno : EIO;
}

sb_status sb_output_open(sb_output *output, const char *path, sb_error *error) {
    struct stat existing;
    const bool exists = stat(path, &existing) == 0;
    if (exists && !S_ISREG(existing.st_mode))
        return SB_FAIL(error, FILE, "cannot write %s: it is not a regular file; name another", path);
    *output = (sb_output){.path = path};
    if (!realpath(path, output->target) && snprintf(output->target, PATH_MAX, "%s", path) >= PATH_MAX)
        return SB_FAIL(error, FILE, "the output path is too long: %s", path);
    /* mkstemp would ignore the umask, and leave the file to its owner alone. */
    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
        snprintf(output->temporary, sizeof output->temporary, "%s.%d-%d.partial", output->target,
                 (int)getpid(), attempt);
        output->stream = fopen(output->temporary, "wbxe");
        /* A private file stays private, where the file system has modes. */
        if (output->stream && exists)
            fchmod(fileno(output->stream), existing.st_mode & ACCESSPERMS);
        if (output->stream)
            return SAMEBITS_OK;
        if (errno != EEXIST)
            break;
    }
    note(output, false);
    if (output->failure == ENOMEM)
        return SB_FAIL(error, MEMORY, "out of memory creating %s", path);
    return SB_FAIL(error, FILE, "cannot create %s: %s", path, strerror(output->failure));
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
    if (status == SAMEBITS_OK)
        note(output, fflush(output->stream) == 0 && fsync(fileno(output->stream)) == 0);
    note(output, fclose(output->stream) == 0);
    if (status == SAMEBITS_OK && !output->failure)
        note(output, rename(output->temporary, output->target) == 0);
    if (status == SAMEBITS_OK)
        status = sb_output_check(output, error);
    if (status != SAMEBITS_OK)
        unlink(output->temporary);
    return status;
}
