/* The random choices that jobs share. */
#include "properties.h"

#include "base/fpu.h"
#include "base/mix.h"

#include <stdarg.h>
#include <stdio.h>

uint32_t between(sb_random *random, uint32_t least, uint32_t most) {
    return least + sb_random_below(random, most - least + 1);
}

bool one_in(sb_random *random, uint32_t cases) {
    return sb_random_below(random, cases) == 0;
}

uint32_t draw_size(sb_random *random, uint32_t unit, uint32_t most) {
    const uint32_t units = SB_MAX(most / unit, 1);
    const uint32_t size = between(random, 1, between(random, 1, units));
    const uint32_t power = 1U << (31 - __builtin_clz(size));
    const uint32_t edge = between(random, SB_MAX(power - 1, 1), SB_MIN(power + 1, units));
    return unit * (one_in(random, 3) ? edge : size);
}

uint32_t draw_option(trial *run, const char *name, uint32_t most) {
    if (run->plain)
        return 0;
    const uint32_t value = draw_size(&run->arrangement, 1, most);
    tell(run, "%s %u", name, value);
    return value;
}

bool draw_switch(trial *run, const char *name) {
    const bool on = !run->plain && one_in(&run->arrangement, 2);
    if (on)
        tell(run, "%s", name);
    return on;
}

const sb_encoding *draw_encoding(sb_random *random) {
    uint32_t count = 0;
    while (sb_encoding_at(count))
        count++;
    return sb_encoding_at(sb_random_below(random, count));
}

void draw_tokens(sb_random *random, int32_t *tokens, size_t count, uint32_t vocabulary) {
    for (size_t i = 0; i < count; i++)
        tokens[i] = (int32_t)sb_random_below(random, vocabulary);
}

void draw_floats(sb_random *random, float *values, size_t count, int exponent) {
    const fenv_t saved = sb_fpu_enter();
    for (size_t i = 0; i < count; i++) {
        const int scale = one_in(random, 50) ? -135 : exponent;
        values[i] = ldexpf(sb_random_normal(random), scale);
    }
    sb_fpu_leave(&saved);
}

void tell(trial *run, const char *format, ...) {
    char part[160];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(part, sizeof part, format, arguments);
    va_end(arguments);
    sb_list_append(run->story, sizeof run->story, part);
}

void absorb(uint64_t *hash, const void *bytes, size_t length) {
    for (size_t i = 0; i < length; i++)
        *hash = sb_mix(*hash, ((const uint8_t *)bytes)[i]);
}
