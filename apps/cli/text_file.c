/* Reads a whole file, or standard input. */
#include "engine.h"
#include "failure.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static bool cannot_read(const char *path, samebits_error *error) {
    return FAIL(error, FILE, "%s: cannot read it: %s; name a text file", path, strerror(errno));
}

static bool read_stream(FILE *stream, const char *path, char **text, size_t *length, samebits_error *error) {
    for (size_t capacity = 1 << 16;; capacity *= 2) {
        *text = resize_array(*text, capacity, 1, error);
        if (!*text)
            return false;
        *length += fread(*text + *length, 1, capacity - *length, stream);
        if (*length < capacity) {
            (*text)[*length] = '\0';
            return !ferror(stream) || cannot_read(path, error);
        }
    }
}

bool read_text_file(const char *path, char **text, size_t *length, samebits_error *error) {
    const bool is_input = !strcmp(path, "-");
    FILE *stream = is_input ? stdin : fopen(path, "rb");
    if (!stream)
        return cannot_read(path, error);
    const bool done = read_stream(stream, path, text, length, error);
    if (!is_input)
        fclose(stream);
    return done;
}
