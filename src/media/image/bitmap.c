#include "media/image/bitmap.h"

#include "base/memory.h"
#include "base/sizes.h"

#include <stdlib.h>
#include <string.h>

/* A picture is turned in strips of so many columns, whose sources then stay in the cache. */
#define STRIP 64U

sb_status sb_pixels_allocate(sb_pixels *pixels, uint32_t width, uint32_t height, uint32_t channels,
                             sb_error *error) {
    if (!width || !height)
        return SB_FAIL(error, ARGUMENT, "the picture is empty: it has %u x %u pixels", width, height);
    if (width > SAMEBITS_MOST_BITMAP_SIDE || height > SAMEBITS_MOST_BITMAP_SIDE ||
        (uint64_t)width * height > SAMEBITS_MOST_BITMAP_PIXELS)
        return SB_FAIL(error, ARGUMENT,
                       "the picture has %u x %u pixels; scale it down to at most %d in all and %d a side",
                       width, height, SAMEBITS_MOST_BITMAP_PIXELS, SAMEBITS_MOST_BITMAP_SIDE);
    *pixels = (sb_pixels){width, height, channels, sb_allocate((size_t)width * height, channels, error)};
    SB_TRY_MEMORY(pixels->bytes);
    sb_expect_dense(pixels->bytes, (size_t)width * height * channels);
    return SAMEBITS_OK;
}

/* Dark letters on a transparent ground would vanish if the alpha were just dropped. */
static void copy_line(uint8_t *to, const uint8_t *from, ptrdiff_t step, uint32_t count, uint32_t channels) {
    if (channels == 3) {
        for (ptrdiff_t x = 0; x < (ptrdiff_t)count; x++, to += 3)
            memcpy(to, from + x * step, 3);
        return;
    }
    const size_t next_colour = channels >= 3;
    for (ptrdiff_t x = 0; x < (ptrdiff_t)count; x++, to += 3) {
        const uint8_t *pixel = from + x * step;
        const unsigned alpha = channels % 2 ? 255 : pixel[channels - 1];
        for (size_t i = 0; i < 3; i++)
            to[i] = (uint8_t)((pixel[i * next_colour] * alpha + 255 * (255 - alpha) + 127) / 255);
    }
}

static void copy_upright(const sb_pixels *to, const sb_pixels *from, uint32_t orientation) {
    const bool transposed = orientation >= 5;
    const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
    const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    const ptrdiff_t pixel = from->channels, line = pixel * from->width;
    const ptrdiff_t across = from_right ? -pixel : pixel, down = from_bottom ? -line : line;
    const uint8_t *corner =
        from->bytes + (from_right ? line - pixel : 0) + (from_bottom ? line * (from->height - 1) : 0);
    const ptrdiff_t step = transposed ? down : across;
    const uint32_t strip = transposed ? STRIP : to->width;
    for (uint32_t x = 0; x < to->width; x += strip)
        for (uint32_t y = 0; y < to->height; y++)
            copy_line(to->bytes + ((size_t)y * to->width + x) * 3,
                      corner + y * (transposed ? across : down) + x * step, step,
                      SB_MIN(strip, to->width - x), from->channels);
}

/* The pixels' bytes become the bitmap's, or are freed. */
static sb_status adopt(sb_pixels upright, sb_bitmap **bitmap, sb_error *error) {
    if (!(*bitmap = sb_allocate(1, sizeof **bitmap, error))) {
        free(upright.bytes);
        return SAMEBITS_ERROR_MEMORY;
    }
    sb_sha256 state = sb_sha256_start();
    sb_sha256_add(&state, &upright.width, sizeof upright.width);
    sb_sha256_add(&state, &upright.height, sizeof upright.height);
    sb_sha256_add(&state, upright.bytes, (size_t)upright.width * upright.height * 3);
    (*bitmap)->pixels = upright;
    (*bitmap)->digest = sb_sha256_finish(&state);
    atomic_init(&(*bitmap)->holders, 1);
    return SAMEBITS_OK;
}

sb_status sb_bitmap_create(const sb_pixels *given, uint32_t orientation, sb_bitmap **bitmap,
                           sb_error *error) {
    const uint32_t sides[] = {given->width, given->height}, turns = orientation >= 5;
    sb_pixels upright;
    SB_TRY(sb_pixels_allocate(&upright, sides[turns], sides[!turns], 3, error));
    copy_upright(&upright, given, orientation);
    return adopt(upright, bitmap, error);
}

sb_status sb_bitmap_take(sb_pixels *given, uint32_t orientation, sb_bitmap **bitmap, sb_error *error) {
    if (given->channels != 3 || orientation != 1)
        return sb_bitmap_create(given, orientation, bitmap, error);
    const sb_pixels taken = *given;
    given->bytes = NULL;
    return adopt(taken, bitmap, error);
}

sb_bitmap *sb_bitmap_hold(const sb_bitmap *bitmap) {
    sb_bitmap *held = (sb_bitmap *)bitmap;
    atomic_fetch_add(&held->holders, 1);
    return held;
}

void sb_bitmap_release(sb_bitmap *bitmap) {
    if (!bitmap || atomic_fetch_sub(&bitmap->holders, 1) > 1)
        return;
    free(bitmap->pixels.bytes);
    free(bitmap);
}
