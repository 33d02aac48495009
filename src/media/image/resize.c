#include "media/image/resize.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "media/image/resample.h"
#include "num/precise.h"

#include <stdlib.h>

#define LOBES 3
#define WEIGHT_BITS SB_TAP_BITS

/* Resizes along one axis. Each output has `span` numbers: its first input, their count, and their weights. */
typedef struct pass {
    const sb_pixels *from, *to;
    sb_filter filter;
    size_t span;
    int32_t *taps;
} pass;

/* sin(pi x) / (pi x), by Taylor's series around the nearest whole number. */
static double sinc(double x) {
    if (x == 0)
        return 1;
    x = x < 0 ? -x : x;
    const int whole = (int)(x + 0.5);
    const double angle = (x - whole) * (SB_TWO_PI / 2);
    double series = 1;
    for (int n = 24; n > 0; n -= 2)
        series = 1 - series * (angle * angle) / (n * (n + 1));
    return (whole % 2 ? -angle : angle) * series / (x * (SB_TWO_PI / 2));
}

static double lanczos(double x) {
    return x >= -LOBES && x < LOBES ? sinc(x) * sinc(x / LOBES) : 0;
}

static double triangle(double x) {
    return SB_MAX(1 - (x < 0 ? -x : x), 0.0);
}

/* Keys' cubic, with a = -0.5. */
static double cubic(double x) {
    x = x < 0 ? -x : x;
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

static const struct {
    double (*weight)(double x);
    double reach;
} filters[] = {[SB_LANCZOS] = {lanczos, LOBES}, [SB_BILINEAR] = {triangle, 1}, [SB_BICUBIC] = {cubic, 2}};

static sb_status choose_taps(pass *self, uint32_t inputs, uint32_t outputs, sb_error *error) {
    const double scale = (double)inputs / outputs, stretch = SB_MAX(scale, 1.0);
    const double reach = filters[self->filter].reach * stretch;
    double (*const weight_at)(double) = filters[self->filter].weight;
    self->span = 2 * (size_t)reach + 5;
    SB_TRY_MEMORY(self->taps = sb_allocate(outputs, self->span * sizeof *self->taps, error));
    for (uint32_t i = 0; i < outputs; i++) {
        int32_t *taps = self->taps + i * self->span;
        const double centre = (i + 0.5) * scale;
        const int32_t first = taps[0] = SB_MAX((int32_t)(centre - reach + 0.5), 0);
        const int32_t count = taps[1] = SB_MIN((int32_t)(centre + reach + 0.5), (int32_t)inputs) - first;
        double total = 0;
        for (int32_t k = 0; k < count; k++)
            total += weight_at((first + k - centre + 0.5) * (1 / stretch));
        for (int32_t k = 0; k < count; k++) {
            const double weight = weight_at((first + k - centre + 0.5) * (1 / stretch)) / total;
            taps[2 + k] = (int32_t)(weight * (1 << WEIGHT_BITS) + (weight < 0 ? -0.5 : 0.5));
        }
    }
    return SAMEBITS_OK;
}

/* Only one of the sides changes. */
static sb_status resize_axis(const sb_pixels *from, uint32_t width, uint32_t height, sb_filter filter,
                             uint32_t threads, sb_pixels *to, sb_error *error) {
    const bool is_across = width != from->width;
    pass work = {from, to, .filter = filter};
    *to = (sb_pixels){width, height, 3, sb_allocate((size_t)width * height, 3, error)};
    SB_TRY_MEMORY(to->bytes);
    SB_TRY(choose_taps(&work, is_across ? from->width : from->height, is_across ? width : height, error));
    const sb_status status = sb_resample_pixels(from, to, work.taps, work.span, threads, error);
    free(work.taps);
    return status;
}

sb_status sb_resize(const sb_pixels *given, uint32_t width, uint32_t height, sb_filter filter,
                    uint32_t threads, sb_pixels *result, sb_error *error) {
    if (width == given->width || height == given->height)
        return resize_axis(given, width, height, filter, threads, result, error);
    sb_pixels narrowed = {0};
    sb_status status = resize_axis(given, width, given->height, filter, threads, &narrowed, error);
    if (status == SAMEBITS_OK)
        status = resize_axis(&narrowed, width, height, filter, threads, result, error);
    free(narrowed.bytes);
    return status;
}
