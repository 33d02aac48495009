/* What the fuzzers share. tests/support/fuzzing.py lists the targets, and gives each its settings in the
 * environment.
 */
#ifndef TESTS_FUZZ_HARNESS_H
#define TESTS_FUZZ_HARNESS_H

#include "samebits.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static inline void require(bool holds, const char *claim) {
    if (holds)
        return;
    fprintf(stderr, "not so: %s\n", claim);
    abort();
}

static inline const char *setting(const char *name) {
    const char *value = getenv(name);
    require(value != NULL, name);
    return value;
}

static inline void require_message(samebits_status status, const samebits_error *error) {
    require(!status || (error->message[0] && !strchr(error->message, '\n')), "an error is one line");
}

static inline char *terminated_copy(const uint8_t *bytes, size_t length) {
    char *text = calloc(length + 1, 1);
    require(text != NULL, "there is memory");
    return memcpy(text, bytes, length);
}

static inline void write_file(const char *path, const uint8_t *bytes, size_t length) {
    FILE *file = fopen(path, "wb");
    require(file && fwrite(bytes, 1, length, file) == length && fclose(file) == 0, "the file is written");
}

static inline const samebits_tokenizer *shared_tokenizer(void) {
    static samebits_tokenizer *tokenizer;
    require(tokenizer || !samebits_tokenizer_open_path(setting("FUZZ_MODEL"), &tokenizer, NULL),
            "the tokenizer opens");
    return tokenizer;
}

#endif
