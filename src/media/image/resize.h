/* Resizing in integers, as docs/reference/numerics-images.md defines it. */
#ifndef SB_MEDIA_IMAGE_RESIZE_H
#define SB_MEDIA_IMAGE_RESIZE_H

#include "media/image/bitmap.h"

/* The numbers are Pillow's, by which a processor's settings name them. */
typedef enum sb_filter { SB_LANCZOS = 1, SB_BILINEAR, SB_BICUBIC } sb_filter;

/* Both have three channels. `result` starts zeroed, and its bytes are for free() even after a failure. */
sb_status sb_resize(const sb_pixels *given, uint32_t width, uint32_t height, sb_filter filter,
                    uint32_t threads, sb_pixels *result, sb_error *error);

#endif
