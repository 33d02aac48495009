#include "num/precise.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

static double from_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

double sb_precise_exp2(double x) {
    if (!(x >= -1000 && x <= 1000))
        return x < 0 ? 0 : x * (double)INFINITY;
    const double whole = (x + 0x1.8p52) - 0x1.8p52;
    const double rest = (x - whole) * SB_LN_2;
    double series = 1;
    for (int n = 14; n > 0; n--)
        series = 1 + series * (rest / n);
    return series * from_bits((uint64_t)(1023 + (int)whole) << 52);
}

double sb_precise_log2(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    /* Splits x into a power of two and a factor between sqrt(1/2) and sqrt(2). */
    const uint64_t biased = (bits + (0x3ff0000000000000U - 0x3fe6a09e667f3bcdU)) >> 52;
    const double factor = from_bits(bits - ((biased - 1023) << 52));
    const double ratio = (factor - 1) / (factor + 1);
    double series = 0;
    for (int n = 23; n > 0; n -= 2)
        series = 1.0 / n + series * (ratio * ratio);
    return (double)((int)biased - 1023) + ratio * series * (2 / SB_LN_2);
}
