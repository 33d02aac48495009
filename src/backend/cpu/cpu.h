/* The threaded SIMD back end. */
#ifndef SB_BACKEND_CPU_CPU_H
#define SB_BACKEND_CPU_CPU_H

#include "program/backend.h"

extern const sb_backend sb_backend_cpu;

/* Fails unless this build has an instruction set of that name. */
sb_status sb_cpu_check_cap(const char *cap, sb_error *error);

#endif
