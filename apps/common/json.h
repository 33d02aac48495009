/* Between JSON text and Jansson's values. Never use its json_load or json_dumps: when an allocation fails,
 * they drop bytes or abort. */
#ifndef SB_COMMON_JSON_H
#define SB_COMMON_JSON_H

#include "samebits.h"

#include <jansson.h>

/* Gives a value of any kind for json_decref. Its strings may hold U+0000, and an integer beyond 64 bits
 * becomes a real. Bad text gives SAMEBITS_ERROR_ARGUMENT, and the only other failure is a lack of memory. */
samebits_status value_of_json(const char *text, size_t length, json_t **value, samebits_error *error);

/* With the flags of json_dumps. A terminated text for free(), or NULL if the value is NULL or memory is out.
 */
char *json_of_value(const json_t *value, size_t flags);

#endif
