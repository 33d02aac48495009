/* Going down, neighbouring bytes share their weights, and so fill a vector. Going across, a band of lines is
 * transposed first, so that the same loop serves. */
#include "media/image/resample.h"

#include "base/memory.h"
#include "base/os/parallel.h"
#include "base/sizes.h"
#include "num/widest.h"

#include <stdlib.h>
#include <string.h>

#define RUN ((size_t)64)
#define SQUARE (RUN * RUN)
#define SHUFFLE_PAIRS 3 /* half the logarithm of RUN */

typedef struct resampling {
    const sb_pixels *from, *to;
    const int32_t *taps;
    size_t span;
    size_t from_line, to_line; /* in bytes */
    uint8_t *bands;            /* one for each worker */
    atomic_size_t next_line;
} resampling;

/* Input `i` starts at `from + i * stride`. */
SB_LOOP void weigh(uint8_t *restrict to, const uint8_t *restrict from, size_t stride, const int32_t *taps,
                   size_t count) {
    int32_t sums[RUN];
    for (size_t i = 0; i < count; i++)
        sums[i] = 1 << (SB_TAP_BITS - 1);
    from += (size_t)taps[0] * stride;
    for (const int32_t *weight = taps + 2, *end = weight + taps[1]; weight < end; weight++, from += stride)
        for (size_t i = 0; i < count; i++)
            sums[i] += from[i] * *weight;
    for (size_t i = 0; i < count; i++)
        to[i] = (uint8_t)SB_MIN(SB_MAX(sums[i], 0) >> SB_TAP_BITS, 255);
}

SB_LOOP void shuffle(uint8_t *restrict to, const uint8_t *restrict from) {
    for (size_t i = 0; i < SQUARE / 2; i++) {
        to[2 * i] = from[i];
        to[2 * i + 1] = from[SQUARE / 2 + i];
    }
}

/* A perfect shuffle rotates the bits of every index by one, so six swap a square's lines and columns. */
SB_LOOP void transpose(uint8_t *square) {
    _Alignas(RUN) uint8_t other[SQUARE];
    for (size_t i = 0; i < SHUFFLE_PAIRS; i++) {
        shuffle(other, square);
        shuffle(square, other);
    }
}

/* The usual case has a fixed size, which the compiler turns into a move. */
SB_LOOP void copy_run(uint8_t *to, const uint8_t *from, size_t count) {
    if (count >= RUN)
        memcpy(to, from, RUN);
    else
        memcpy(to, from, count);
}

SB_LOOP bool resize_band(const resampling *self, size_t first, uint8_t *band) {
    const size_t lines = SB_MIN(RUN, self->to->height - first);
    const size_t from_line = self->from_line, to_line = self->to_line;
    const uint8_t *from = self->from->bytes + first * from_line;
    uint8_t *to = self->to->bytes + first * to_line;
    for (size_t x = 0; x < from_line; x += RUN) {
        for (size_t y = 0; y < lines; y++)
            copy_run(band + (x + y) * RUN, from + y * from_line + x, from_line - x);
        transpose(band + x * RUN);
    }
    _Alignas(RUN) uint8_t square[SQUARE] = {0};
    for (size_t x = 0; x < to_line; x += RUN) {
        for (size_t byte = x; byte < SB_MIN(x + RUN, to_line); byte++)
            weigh(square + (byte - x) * RUN, band + byte % 3 * RUN, 3 * RUN,
                  self->taps + byte / 3 * self->span, RUN);
        transpose(square);
        for (size_t y = 0; y < lines; y++)
            copy_run(to + y * to_line + x, square + y * RUN, to_line - x);
    }
    return true;
}

SB_LOOP bool resize_line(const resampling *self, size_t y) {
    const size_t line = self->to_line, whole = line - line % RUN;
    const int32_t *taps = self->taps + y * self->span;
    const uint8_t *from = self->from->bytes;
    uint8_t *to = self->to->bytes + y * line;
    for (size_t x = 0; x < whole; x += RUN)
        weigh(to + x, from + x, line, taps, RUN);
    weigh(to + whole, from + whole, line, taps, line % RUN);
    return true;
}

SB_DEFINE_WIDEST(bool, widest_band, resize_band, (const resampling *self, size_t first, uint8_t *band),
                 (self, first, band))
SB_DEFINE_WIDEST(bool, widest_line, resize_line, (const resampling *self, size_t y), (self, y))

static size_t band_bytes(const resampling *self) {
    return SB_ROUND_UP(self->from_line, RUN) * RUN;
}

static void resize_across(void *context, size_t worker) {
    resampling *self = context;
    for (size_t first; (first = atomic_fetch_add(&self->next_line, RUN)) < self->to->height;)
        widest_band(self, first, self->bands + worker * band_bytes(self));
}

/* Lines that follow each other read the same inputs, so a thread takes many. */
static void resize_down(void *context, size_t band) {
    const resampling *self = context;
    for (size_t y = band * RUN; y < SB_MIN(band * RUN + RUN, self->to->height); y++)
        widest_line(self, y);
}

sb_status sb_resample_pixels(const sb_pixels *from, const sb_pixels *to, const int32_t *taps, size_t span,
                             uint32_t threads, sb_error *error) {
    resampling self = {from, to, taps, span, (size_t)from->width * 3, .to_line = (size_t)to->width * 3};
    const size_t bands = SB_DIVIDE_UP(to->height, RUN), workers = SB_MIN(SB_MAX(threads, 1U), bands);
    sb_expect_dense(to->bytes, self.to_line * to->height);
    if (to->width == from->width && to->height == from->height) {
        memcpy(to->bytes, from->bytes, self.to_line * to->height);
        return SAMEBITS_OK;
    }
    if (to->width == from->width) {
        sb_parallel_for(threads, bands, resize_down, &self);
        return SAMEBITS_OK;
    }
    SB_TRY_MEMORY(self.bands = sb_allocate(workers, band_bytes(&self), error));
    sb_parallel_for(threads, workers, resize_across, &self);
    free(self.bands);
    return SAMEBITS_OK;
}
