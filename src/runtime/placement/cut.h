/* Cuts a program into one for each device. An op runs where its matrix or its cache is, and else where its
 * input was made. The parts keep the whole program's ids of weights and buffers. */
#ifndef SB_RUNTIME_PLACEMENT_CUT_H
#define SB_RUNTIME_PLACEMENT_CUT_H

#include "runtime/placement/fit.h"

typedef struct sb_op_place {
    uint8_t device;
    uint32_t index; /* in that device's part */
} sb_op_place;

typedef struct sb_buffer_place {
    uint8_t home;          /* where it is written, by its op or by the caller */
    uint32_t guests;       /* a bit for each other device that reads it */
    uint32_t after_writer; /* the index after its op's, or 0 */
} sb_buffer_place;

typedef struct sb_cut {
    sb_op_place *ops;
    sb_buffer_place *buffers;              /* by id; a view's owner stands for it */
    sb_program parts[SB_MOST_DEVICES + 1]; /* without weights; a device that is not needed has no `ops` */
} sb_cut;

/* The cut starts zeroed, and is freed even after a failure. */
sb_status sb_cut_program(const sb_program *program, const sb_fit *fit, sb_cut *cut, sb_error *error);
void sb_cut_free(sb_cut *cut);

/* A stretch is a run of ops on one device. */
static inline size_t sb_end_of_stretch(const sb_cut *cut, size_t first_op, size_t end_op) {
    size_t end = first_op + 1;
    while (end < end_op && cut->ops[end].device == cut->ops[first_op].device)
        end++;
    return end;
}

/* Gives the end of a stretch that only looks rows up and prepares them, or else `first_op`. */
size_t sb_end_of_lookup(const sb_program *program, const sb_cut *cut, size_t first_op, size_t end_op);

#endif
