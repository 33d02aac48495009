/* Items in the order they were added, found by name in constant time. */
#ifndef SB_FORMAT_NAMES_H
#define SB_FORMAT_NAMES_H

#include "base/error.h"

typedef struct sb_named {
    const char *name;
    void *item;
} sb_named;

/* Starts zeroed. It owns neither the names nor the items. */
typedef struct sb_names {
    sb_named *entries;
    size_t count;
    size_t capacity;
    size_t *slots; /* an entry's index plus 1, or 0 */
    size_t slot_count;
} sb_names;

/* The name must be new. */
sb_status sb_names_add(sb_names *names, const char *name, void *item, sb_error *error);
void sb_names_free(sb_names *names);

/* These give NULL where there is none. */
void *sb_names_find(const sb_names *names, const char *name);
void *sb_names_at(const sb_names *names, size_t index);

#endif
