/* Arithmetic on counts and sizes. */
#ifndef SB_BASE_SIZES_H
#define SB_BASE_SIZES_H

#define SB_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SB_MIN(a, b) ((a) < (b) ? (a) : (b))
#define SB_MAX(a, b) ((a) > (b) ? (a) : (b))
#define SB_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define SB_DIVIDE_UP(value, unit) (((value) + (unit)-1) / (unit))
#define SB_ROUND_UP(value, unit) (SB_DIVIDE_UP(value, unit) * (unit))
#define SB_MEBIBYTES(bytes) ((double)(bytes) / (1024.0 * 1024.0))

#endif
