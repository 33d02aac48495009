/* The floating-point environments that a caller may be in. */
#ifndef FLOAT_MODES_H
#define FLOAT_MODES_H

#include <fenv.h>
#include <stdbool.h>
#include <stdint.h>

/* A mode is a rounding direction, plus any of these. */
enum { FLOAT_ROUNDINGS = 4, FLOAT_FLUSH = 4, FLOAT_TRAPS = 8, FLOAT_MODES = 16 };

#if defined(__x86_64__)
#include <xmmintrin.h>

static inline uint64_t float_controls(void) {
    return _mm_getcsr();
}

static inline void flush_subnormals(void) {
    _mm_setcsr(_mm_getcsr() | 0x8040U); /* results and operands */
}
#elif defined(__aarch64__)
static inline uint64_t float_controls(void) {
    uint64_t controls;
    __asm__ volatile("mrs %0, fpcr" : "=r"(controls));
    return controls;
}

static inline void flush_subnormals(void) {
    __asm__ volatile("msr fpcr, %0" : : "r"(float_controls() | 1U << 24));
}
#else
#error "this processor's flush mode is not known"
#endif

/* Returns what leave_float_mode needs. */
static inline uint64_t enter_float_mode(unsigned mode) {
    static const int roundings[FLOAT_ROUNDINGS] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    fesetenv(FE_DFL_ENV);
    fesetround(roundings[mode % FLOAT_ROUNDINGS]);
    if (mode & FLOAT_FLUSH)
        flush_subnormals();
#ifdef __GLIBC__
    if (mode & FLOAT_TRAPS)
        feenableexcept(FE_ALL_EXCEPT);
#endif
    return float_controls();
}

/* False if the mode changed, or if anything was rounded in it, even where no result shows that. */
static inline bool leave_float_mode(uint64_t entered) {
    const bool untouched = float_controls() == entered && !fetestexcept(FE_ALL_EXCEPT);
    fesetenv(FE_DFL_ENV);
    return untouched;
}

#endif
