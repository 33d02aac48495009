/* Runs a program that is cut into parts, and passes rows between their devices. */
#ifndef SB_RUNTIME_PLACEMENT_PARTS_H
#define SB_RUNTIME_PLACEMENT_PARTS_H

#include "runtime/placement/cut.h"

/* What one device has of a program. */
typedef struct sb_part {
    const sb_backend *backend;
    void *executable;
    uint32_t *stale; /* by buffer: the rows that its home has written since this device fetched it */
} sb_part;

/* A step that has ops left to run. */
typedef struct sb_flight {
    sb_step step;
    void *arrays; /* the step's, if it outlives the call that brought it */
    size_t next_op, end_op;
} sb_flight;

typedef struct sb_parts {
    const sb_program *program;
    sb_cut cut;
    sb_part items[SB_MOST_DEVICES + 1];
    sb_flight flights[SB_MOST_DEVICES + 1]; /* the oldest first; no two are at one device */
    size_t flight_count;
    size_t first_op, end_op; /* the range that the flights were given */
    sb_error fault;          /* of a flight, whose keys its caller already takes to be in the cache */
} sb_parts;

/* These have the contracts of a back end's functions. */
sb_status sb_parts_run(void *parts, const sb_step *step, size_t first_op, size_t end_op, sb_error *error);
sb_status sb_parts_write(void *parts, sb_id buffer, uint32_t rows, const void *data, sb_error *error);
sb_status sb_parts_read(void *parts, sb_id buffer, uint32_t rows, const void **data, sb_error *error);

const sb_part *sb_home_of(const sb_parts *parts, sb_id buffer);

void sb_parts_release(sb_parts *parts);

#endif
