/* The weighted sums that resize a picture along one axis. They are exact integers, so any order will do. */
#ifndef SB_MEDIA_IMAGE_RESAMPLE_H
#define SB_MEDIA_IMAGE_RESAMPLE_H

#include "media/image/bitmap.h"

#define SB_TAP_BITS 22 /* of a weight's fraction */

/* Fills `to`, which differs from `from` in one side at most. Each output along that side has `span` numbers
 * in `taps`: its first input, their count, and their weights. */
sb_status sb_resample_pixels(const sb_pixels *from, const sb_pixels *to, const int32_t *taps, size_t span,
                             uint32_t threads, sb_error *error);

#endif
