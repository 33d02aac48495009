/* Results in structs that start with their size, which may come from an older or a newer header. */
#ifndef SB_API_SIZED_H
#define SB_API_SIZED_H

#include "base/sizes.h"

#include <string.h>

/* Writes the fields that both sides know, and leaves the caller's size as it is. */
static inline void sb_write_sized(void *theirs, const void *ours, size_t our_size) {
    size_t their_size;
    memcpy(&their_size, theirs, sizeof their_size);
    memcpy(theirs, ours, SB_MIN(their_size, our_size));
    memcpy(theirs, &their_size, sizeof their_size);
}

#endif
