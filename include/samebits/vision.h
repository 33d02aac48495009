/* Pictures as input. samebits.h gives the conventions, and docs/guide/vision.md the whole path.
 *
 * Give the same bitmaps to samebits_chat_template_apply, which leaves room for them in the prompt, and then
 * to samebits_session_submit. The promise starts at a bitmap's pixels. */
#ifndef SAMEBITS_VISION_H
#define SAMEBITS_VISION_H

#include "model.h"

/* It never changes, and may be shared between threads. */
typedef struct samebits_bitmap samebits_bitmap;

enum { SAMEBITS_MOST_BITMAP_PIXELS = 1 << 26, SAMEBITS_MOST_BITMAP_SIDE = 65535 };

/* Decodes a JPEG, PNG or WebP file. It is turned as its EXIF says, and what is transparent is laid on white.
 */
SAMEBITS_API samebits_status samebits_bitmap_decode(const void *bytes, size_t length,
                                                    samebits_bitmap **bitmap, samebits_error *error);

/* Copies [height][width][channels] bytes. The channels are grey (1), grey and alpha (2), RGB (3) or RGBA (4).
 */
SAMEBITS_API samebits_status samebits_bitmap_create(const uint8_t *pixels, uint32_t width, uint32_t height,
                                                    uint32_t channels, samebits_bitmap **bitmap,
                                                    samebits_error *error);

/* A sequence keeps the bitmaps that it needs, so this may be called as soon as the request is submitted. */
SAMEBITS_API void samebits_bitmap_free(samebits_bitmap *bitmap);

typedef struct samebits_bitmap_info {
    size_t size;
    uint32_t width, height;
    const uint8_t *pixels; /* [height][width] of red, green and blue */
    samebits_hash hash;    /* as receipts name it */
} samebits_bitmap_info;

SAMEBITS_API void samebits_bitmap_get_info(const samebits_bitmap *bitmap, samebits_bitmap_info *info);

/* Succeeds if the model takes pictures, and otherwise says why it does not. Any thread may call it. */
SAMEBITS_API samebits_status samebits_model_check_vision(const samebits_model *model, samebits_error *error);

/* Counts the tokens that stand for the picture in a prompt, without those around them. */
SAMEBITS_API samebits_status samebits_model_count_picture_tokens(const samebits_model *model,
                                                                 const samebits_bitmap *bitmap, size_t *count,
                                                                 samebits_error *error);

/* Gives the hash of the vision tower, which the model's hash leaves out. The first call computes it. */
SAMEBITS_API samebits_status samebits_model_vision_hash(samebits_model *model, samebits_hash *hash,
                                                        samebits_error *error);

#endif
