#include "check/rows.h"

#include "base/sizes.h"
#include "num/maths.h"

typedef struct place {
    uint32_t serial;
    uint32_t position;
    uint32_t column;
    uint32_t width;
    uint32_t chosen; /* a random column of this row */
} place;

static float power_of_two(int32_t exponent) {
    return sb_from_bits((uint32_t)(exponent + 127) << 23);
}

static float extreme_value(const place *at, float noise) {
    switch (at->serial % 7) {
    case 0:
        return 3.0f;
    case 1:
        return -3.0f;
    case 2:
        return at->column % 2 ? 1.0f : -1.0f;
    case 3:
        return noise < 0.0f ? 1.0f : -1.0f;
    case 4:
        return at->column % 128 ? 0.0f : -7.0f;
    case 5:
        return at->column / 32 == at->chosen / 32 ? 3000.0f : noise;
    default:
        return 0.0f;
    }
}

static float small_value(const place *at, float noise) {
    static const int8_t exponents[] = {-29, -58, -28, -20, -30, -40};
    const uint32_t group = at->serial % 2 ? at->column / 32 : 0;
    return noise * power_of_two(exponents[(at->serial / 2 + group) % SB_COUNT(exponents)]);
}

static float non_finite(uint32_t choice) {
    return choice % 3 == 0 ? SB_NAN : choice % 3 == 1 ? SB_INFINITY : -SB_INFINITY;
}

static float overflow_value(const place *at, float noise) {
    static const int8_t exponents[] = {40, 63, 97, 99, 125};
    const uint32_t choice = at->serial / 3;
    if (at->serial % 3 == 0)
        return at->column == (choice % 2 ? at->width - 1 : at->chosen) ? non_finite(choice) : noise;
    return at->serial % 3 == 1 ? noise : noise * power_of_two(exponents[choice % SB_COUNT(exponents)]);
}

static float value_at(sb_row_kind kind, const place *at, float noise) {
    switch (kind) {
    case SB_ROWS_NORMAL:
        return noise;
    case SB_ROWS_OUTLIERS:
        return 0.5f + (at->column % 97 == 5 ? 40.0f * noise : noise);
    case SB_ROWS_EXTREME:
        return extreme_value(at, noise);
    case SB_ROWS_SMALL:
        return small_value(at, noise);
    case SB_ROWS_OVERFLOW:
        return overflow_value(at, noise);
    case SB_ROWS_RARE_NAN:
        return at->position == 70 && at->column == at->chosen ? non_finite(at->chosen) : noise;
    case SB_ROWS_LARGE:
        return 300.0f * noise;
    case SB_ROWS_UNEVEN:
        return at->serial % 5 ? noise * power_of_two((int32_t)(at->serial * 7 % 61) - 35) : 0.0f;
    case SB_ROWS_ONES:
        return 1.0f + 0.01f * noise;
    case SB_ROWS_RISING:
        return 0.1f * noise + 0x1p-14f * (float)(at->position * at->position);
    case SB_ROWS_FALLING:
        return 0.1f * noise - 0.02f * (float)at->position;
    case SB_ROWS_SPIKES:
        return at->position % 101 == 3 ? 0.8f : 0.1f * noise;
    case SB_ROWS_TIES:
        return sb_at_most(sb_round(noise) - (float)(at->serial % 4), 0.0f);
    case SB_ROWS_LAST:
        return at->column == (at->serial % 3 == 2 ? 0 : at->width - 1) ? 9.0f : noise;
    case SB_ROWS_ZERO:
        return 0.0f;
    case SB_ROWS_NAN:
        break;
    }
    return SB_NAN;
}

void sb_fill_row(sb_random *random, sb_row_kind kind, uint32_t serial, uint32_t position, uint32_t width,
                 float *row) {
    place at = {serial, position, 0, width, sb_random_below(random, width)};
    for (; at.column < width; at.column++)
        row[at.column] = sb_flush(value_at(kind, &at, sb_random_normal(random)));
}
