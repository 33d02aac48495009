/* Reads a whole file, or standard input. */
#ifndef SB_CLI_TEXT_FILE_H
#define SB_CLI_TEXT_FILE_H

#include "samebits.h"

/* The results start as NULL and 0. The text is terminated, and is for free() even after a failure. A path of
 * - is standard input. */
bool read_text_file(const char *path, char **text, size_t *length, samebits_error *error);

/* Likewise, up to 1 GiB and not 16 MiB. */
bool read_long_text_file(const char *path, char **text, size_t *length, samebits_error *error);

#endif
