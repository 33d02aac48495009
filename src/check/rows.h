/* The activations that checks feed to a program. */
#ifndef SB_CHECK_ROWS_H
#define SB_CHECK_ROWS_H

#include "quant/random.h"

typedef enum sb_row_kind {
    SB_ROWS_NORMAL,
    SB_ROWS_OUTLIERS, /* a few channels dwarf the rest, and the mean is not zero */
    SB_ROWS_EXTREME,  /* every code at its limit, lone spikes, and zeros */
    SB_ROWS_SMALL,    /* around the least group that is not zero */
    SB_ROWS_OVERFLOW, /* ordinary rows between huge ones, and ones that hold a NaN or an infinity */
    SB_ROWS_RARE_NAN, /* a NaN or an infinity at position 70 */
    SB_ROWS_LARGE,    /* as queries and keys, they give scores far above 65,504 */
    SB_ROWS_UNEVEN,   /* each has its own magnitude, or is zero */
    SB_ROWS_ONES,     /* with a little noise */
    SB_ROWS_RISING,   /* with the position */
    SB_ROWS_FALLING,
    SB_ROWS_SPIKES, /* rare positions stand out */
    SB_ROWS_TIES,   /* a few values, none of them positive */
    SB_ROWS_LAST,   /* the largest value is the last, or the first */
    SB_ROWS_ZERO,
    SB_ROWS_NAN
} sb_row_kind;

/* `serial` counts the rows made so far, and picks among a kind's patterns. */
void sb_fill_row(sb_random *random, sb_row_kind kind, uint32_t serial, uint32_t position, uint32_t width,
                 float *row);

#endif
