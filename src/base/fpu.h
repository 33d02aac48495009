/* A host program may have changed the rounding or flush mode. Every entry point that computes with
 * floats brackets its work with these. So does any that reaches a back end, since drivers use floats even to
 * free. */
#ifndef SB_BASE_FPU_H
#define SB_BASE_FPU_H

#include <fenv.h>

static inline fenv_t sb_fpu_enter(void) {
    fenv_t saved;
    fegetenv(&saved);
    fesetenv(FE_DFL_ENV);
    return saved;
}

static inline void sb_fpu_leave(const fenv_t *saved) {
    fesetenv(saved);
}

#endif
