/* Results in structs that start with their size, which may come from an older or a newer header. */
#ifndef SB_API_SIZED_H
#define SB_API_SIZED_H

#include "base/error.h"
#include "base/sizes.h"

#include <string.h>

/* For a result that would be lost if it did not fit. `last` is its last field in the first release. */
#define SB_CHECK_SIZE(result, type, last, error)                                                             \
    (!(result) || (result)->size < offsetof(type, last) + sizeof((result)->last)                             \
         ? SB_FAIL(error, ARGUMENT, "the size field of " #type " must be set to its sizeof")                 \
         : SAMEBITS_OK)

/* Writes the fields that both sides know, and leaves the caller's size as it is. */
static inline void sb_write_sized(void *theirs, const void *ours, size_t our_size) {
    size_t their_size;
    memcpy(&their_size, theirs, sizeof their_size);
    memcpy(theirs, ours, SB_MIN(their_size, our_size));
    memcpy(theirs, &their_size, sizeof their_size);
}

#endif
