#include "whole_file.h"

#include "failure.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAME_ATTEMPTS 100

bool whole_file_fail(const whole_file *file, samebits_error *error) {
    return FAIL(error, FILE, "%s: cannot write it: %s; choose another path", file->path, strerror(errno));
}

/* In a container, a run that was killed may have had the same process id. */
static FILE *create_temporary(whole_file *file) {
    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
        snprintf(file->temporary, sizeof file->temporary, "%s.%d-%d.partial", file->path, (int)getpid(),
                 attempt);
        FILE *stream = fopen(file->temporary, "wbxe");
        if (stream || errno != EEXIST)
            return stream;
    }
    return NULL;
}

bool whole_file_create(whole_file *file, const char *path, samebits_error *error) {
    struct stat existing;
    const bool exists = stat(path, &existing) == 0, in_place = exists && !S_ISREG(existing.st_mode);
    if (in_place || !realpath(path, file->path))
        snprintf(file->path, sizeof file->path, "%s", path);
    if (!in_place)
        interruption_defer();
    file->stream = in_place ? fopen(path, "wb") : create_temporary(file);
    if (!file->stream)
        file->temporary[0] = '\0';
    else if (exists && !in_place) /* A private file stays private, where the file system has modes. */
        fchmod(fileno(file->stream), existing.st_mode & ACCESSPERMS);
    return file->stream || whole_file_fail(file, error);
}

bool whole_file_commit(whole_file *file, samebits_error *error) {
    FILE *stream = file->stream;
    if (fflush(stream) != 0 || ferror(stream) || (file->temporary[0] && fsync(fileno(stream)) != 0))
        return whole_file_fail(file, error);
    file->stream = NULL;
    if (fclose(stream) != 0 || (file->temporary[0] && rename(file->temporary, file->path) != 0))
        return whole_file_fail(file, error);
    file->temporary[0] = '\0';
    return true;
}

void whole_file_discard(whole_file *file) {
    if (file->stream)
        fclose(file->stream);
    if (file->temporary[0])
        unlink(file->temporary);
    file->stream = NULL;
    file->temporary[0] = '\0';
}
