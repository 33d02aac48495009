/* Reads JSON text into Jansson's values. Jansson's own reader drops bytes or aborts when an allocation fails.
 */
#ifndef SB_FORMAT_JSON_TEXT_H
#define SB_FORMAT_JSON_TEXT_H

#include "format/source.h"

#include <jansson.h>

#define SB_JSON_MOST_DEPTH 2048

enum {
    SB_JSON_UNIQUE_KEYS = 1,   /* else the last value of a key counts */
    SB_JSON_NUL = 2,           /* strings, but not keys, may hold U+0000 */
    SB_JSON_HUGE_INTEGERS = 4, /* one beyond 64 bits becomes a real */
};

/* Gives a value of any kind for json_decref. Bad text gives SAMEBITS_ERROR_ARGUMENT, with a message of the
 * form "line 3: a comma is missing". */
sb_status sb_json_from_text(sb_text text, unsigned flags, json_t **root, sb_error *error);

#endif
