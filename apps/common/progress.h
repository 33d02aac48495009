/* A progress bar on standard error. It draws nothing unless that is a terminal. */
#ifndef SB_CLI_PROGRESS_H
#define SB_CLI_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

/* Set `label`, and zero the rest. */
typedef struct progress_bar {
    const char *label;
    double started;
    double drawn;
} progress_bar;

/* A samebits_progress whose context is the bar. Always returns true. A total of 0 means unknown. */
bool progress_update(void *context, uint64_t done, uint64_t total);

/* Both erase the bar, and the first keeps its clock running. */
void progress_erase(progress_bar *bar);
void progress_finish(progress_bar *bar);

#endif
