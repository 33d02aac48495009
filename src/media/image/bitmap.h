/* A decoded picture: the point from which results have the same bits everywhere. */
#ifndef SB_MEDIA_IMAGE_BITMAP_H
#define SB_MEDIA_IMAGE_BITMAP_H

#include "base/error.h"
#include "base/sha256.h"
#include "samebits/vision.h"

#include <stdatomic.h>

/* It starts zeroed. */
typedef struct sb_pixels {
    uint32_t width, height, channels;
    uint8_t *bytes; /* [height][width][channels], for free() */
} sb_pixels;

typedef struct samebits_bitmap {
    sb_pixels pixels; /* of three channels */
    sb_digest digest;
    atomic_size_t holders;
} sb_bitmap;

/* Refuses a size beyond the limits before it takes any memory. */
sb_status sb_pixels_allocate(sb_pixels *pixels, uint32_t width, uint32_t height, uint32_t channels,
                             sb_error *error);

/* `given` is only read. The orientation is EXIF's, from 1 to 8. */
sb_status sb_bitmap_create(const sb_pixels *given, uint32_t orientation, sb_bitmap **bitmap, sb_error *error);

/* Does the same, but takes the bytes out of `given` where they need no change. */
sb_status sb_bitmap_take(sb_pixels *given, uint32_t orientation, sb_bitmap **bitmap, sb_error *error);

sb_bitmap *sb_bitmap_hold(const sb_bitmap *bitmap);
void sb_bitmap_release(sb_bitmap *bitmap);

#endif
