/* The JSON files of a Hugging Face folder. */
#ifndef SB_FORMAT_JSON_H
#define SB_FORMAT_JSON_H

#include "format/source.h"

#include <jansson.h>

/* Gives an object for json_decref, or NULL if an optional file is missing. Strings may hold U+0000.
 * In a file with an integer beyond 64 bits all numbers are reals, so prefer json_number_value. */
sb_status sb_json_read(const char *folder, const char *name, sb_need need, json_t **root, sb_error *error);

/* Parses an object with Jansson's `flags`. `path` is what messages call it. */
sb_status sb_json_parse(const char *path, sb_text text, size_t flags, json_t **root, sb_error *error);

#endif
