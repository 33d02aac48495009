/* A batch's input, which is read twice: to count and hash its lines, and then to answer them. */
#ifndef SB_CLI_BATCH_INPUT_H
#define SB_CLI_BATCH_INPUT_H

#include "base/sha256.h"
#include "cli/batch/ids.h"

#include <stdio.h>

typedef struct batch_input {
    const char *name;
    FILE *stream;
    size_t most_bytes; /* of a line; a longer one is given with just one byte more */
    uint64_t count;    /* of the lines that are not blank */
    sb_digest digest;  /* of those, without their endings */
    batch_ids repeats;
    /* The rest follows the reading. */
    uint64_t number; /* of the last line that was given, from 1 */
    sb_sha256 seen;
} batch_input;

/* A path of - is standard input. Close the input even after a failure. */
bool input_open(batch_input *self, const char *path, size_t most_bytes, samebits_error *error);
void input_close(batch_input *self);

/* Replaces `line` with the next that is not blank, or empties it at the end. Its bytes may be any. */
bool input_next(batch_input *self, buffer *line, samebits_error *error);

#endif
