/* The JSON files of a Hugging Face folder. */
#ifndef SB_FORMAT_JSON_FILE_H
#define SB_FORMAT_JSON_FILE_H

#include "base/json.h"
#include "format/source.h"

/* Gives an object for json_decref, or NULL if an optional file is missing. Strings may hold U+0000.
 * An integer beyond 64 bits becomes a real. */
sb_status sb_json_read(const char *folder, const char *name, sb_need need, json_t **root, sb_error *error);

/* Reads a required file likewise. The drain may be NULL. */
sb_status sb_json_read_drained(const char *folder, const char *name, const sb_json_drain *drain,
                               json_t **root, sb_error *error);

/* Parses an object with the `flags` of sb_json_from_text. `path` is what messages call it. */
sb_status sb_json_parse(const char *path, sb_text text, unsigned flags, json_t **root, sb_error *error);

#endif
