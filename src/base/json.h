/* Between JSON text and Jansson's values. When an allocation fails, Jansson's own reader and json_dumps drop
 * bytes or abort. */
#ifndef SB_BASE_JSON_H
#define SB_BASE_JSON_H

#include "base/error.h"
#include "base/text.h"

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

/* A drain is offered the items of one long array as they are read. Those that it takes never join the tree,
 * which saves most of their time and memory. */
typedef struct sb_json_drain {
    const char *key; /* the array's */
    uint32_t depth;  /* of that key: 1 in the outermost object */
    sb_status (*offer)(void *context, const json_t *item, bool *taken, sb_error *error);
    void *context;
} sb_json_drain;

/* Parses likewise. The drain may be NULL. */
sb_status sb_json_from_drained_text(sb_text text, unsigned flags, const sb_json_drain *drain, json_t **root,
                                    sb_error *error);

/* Parses likewise, and starts the message about bad text with the argument's name. */
static inline sb_status sb_json_from_argument(const char *name, sb_text text, unsigned flags, json_t **root,
                                              sb_error *error) {
    const sb_status status = sb_json_from_text(text, flags, root, error);
    if (status == SAMEBITS_ERROR_ARGUMENT)
        sb_error_prefix(error, "%s is not valid JSON", name);
    return status;
}

/* Takes the `flags` of json_dumps, and gives a terminated text for free(), or NULL if memory ran out. */
char *sb_json_to_text(const json_t *value, size_t flags);

static inline bool sb_json_is_absent(const json_t *value) {
    return !value || json_is_null(value);
}

/* Gives NULL where the member is absent or null. As with json_object_get, the object may be NULL. */
static inline json_t *sb_json_member(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

/* Gives an empty text for a value that is no string. */
static inline sb_text sb_json_text(const json_t *string) {
    return json_is_string(string) ? (sb_text){json_string_value(string), json_string_length(string)}
                                  : (sb_text){"", 0};
}

static inline bool sb_json_says(const json_t *object, const char *key, const char *value) {
    return sb_text_equals(sb_json_text(json_object_get(object, key)), value);
}

static inline bool sb_json_flag(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

#endif
