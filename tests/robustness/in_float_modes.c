/* Usage: in_float_modes JOB PATH DEVICE
 * Runs a job of jobs.c in each floating-point mode. All must give one result, and be left as they were. */
#include "float_modes.h"
#include "jobs.h"

#include <stdio.h>

int main(int count, char **arguments) {
    if (count != 4) {
        fputs("usage: in_float_modes JOB PATH DEVICE\n", stderr);
        return 2;
    }
    const job_outcome expected = run_job(arguments[1], arguments[2], arguments[3]);
    for (unsigned mode = 0; mode < FLOAT_MODES; mode++) {
        const uint64_t entered = enter_float_mode(mode);
        const job_outcome outcome = run_job(arguments[1], arguments[2], arguments[3]);
        const bool untouched = leave_float_mode(entered);
        const char *fault = outcome.status                  ? outcome.error.message
                            : outcome.hash != expected.hash ? "the result differs"
                            : !untouched                    ? "the mode was changed or computed in"
                                                            : NULL;
        if (fault) {
            fprintf(stderr, "mode %u: %s\n", mode, fault);
            return 1;
        }
    }
    printf("%d modes agree\n", FLOAT_MODES);
    return 0;
}
