#include "npy.h"

#include "failure.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The magic, version 1.0, and the length of a description that ends at byte 128. */
static const char preamble[10] = {'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, 118, 0};

static bool cannot_write(const char *path, samebits_error *error) {
    return FAIL(error, FILE, "%s: cannot write it: %s; choose another path for -o", path, strerror(errno));
}

static FILE *open_stream(npy_file *file, const char *path) {
    struct stat existing;
    const bool in_place = stat(path, &existing) == 0 && !S_ISREG(existing.st_mode);
    if (in_place || !realpath(path, file->path))
        snprintf(file->path, sizeof file->path, "%s", path);
    if (in_place)
        return fopen(path, "wb");
    snprintf(file->temporary, sizeof file->temporary, "%s.%ld.partial", file->path, (long)getpid());
    interruption_defer();
    FILE *stream = fopen(file->temporary, "wbx");
    if (!stream)
        file->temporary[0] = '\0';
    return stream;
}

static bool write_header(const npy_file *file, size_t rows) {
    char description[118];
    snprintf(description, sizeof description,
             "{'descr': '<f4', 'fortran_order': False, 'shape': (%zu, %zu), }", rows, file->width);
    return fwrite(preamble, sizeof preamble, 1, file->stream) == 1 &&
           fprintf(file->stream, "%-117s\n", description) >= 0;
}

bool npy_create(npy_file *file, const char *path, size_t rows, size_t width, samebits_error *error) {
    file->width = width;
    file->counts_rows = rows == NPY_UNKNOWN_ROWS;
    file->stream = open_stream(file, path);
    if (file->stream && file->counts_rows && !file->temporary[0]) {
        file->pipe = file->stream;
        file->stream = tmpfile();
    }
    return (file->stream && write_header(file, rows)) || cannot_write(path, error);
}

bool npy_append(npy_file *file, const float *row, samebits_error *error) {
    file->rows++;
    return fwrite(row, sizeof *row, file->width, file->stream) == file->width ||
           cannot_write(file->path, error);
}

static bool send_to_pipe(npy_file *file) {
    char block[1 << 14];
    if (fseek(file->stream, 0, SEEK_SET) != 0)
        return false;
    for (size_t bytes; (bytes = fread(block, 1, sizeof block, file->stream)) != 0;)
        if (fwrite(block, 1, bytes, file->pipe) != bytes)
            return false;
    return !ferror(file->stream) && fflush(file->pipe) == 0;
}

static bool settle_rows(npy_file *file) {
    return fseek(file->stream, 0, SEEK_SET) == 0 && write_header(file, file->rows) &&
           (!file->pipe || send_to_pipe(file));
}

bool npy_commit(npy_file *file, samebits_error *error) {
    FILE *stream = file->stream;
    if ((file->counts_rows && !settle_rows(file)) || fflush(stream) != 0 ||
        (file->temporary[0] && fsync(fileno(stream)) != 0))
        return cannot_write(file->path, error);
    file->stream = NULL;
    if (fclose(stream) != 0 || (file->temporary[0] && rename(file->temporary, file->path) != 0))
        return cannot_write(file->path, error);
    file->temporary[0] = '\0';
    return true;
}

void npy_discard(npy_file *file) {
    if (file->stream)
        fclose(file->stream);
    if (file->pipe)
        fclose(file->pipe);
    if (file->temporary[0])
        unlink(file->temporary);
}
