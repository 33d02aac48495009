/* Places a program's buffers in one arena, reusing the memory of those that no later op reads. */
#ifndef SB_PROGRAM_PLAN_H
#define SB_PROGRAM_PLAN_H

#include "program/program.h"

#define SB_PLAN_ALIGNMENT 256

typedef size_t (*sb_operand_bytes)(sb_operand operand, uint32_t rows, uint32_t width);

typedef struct sb_plan {
    size_t *offsets; /* by buffer id; release with free() */
    size_t bytes;
} sb_plan;

/* Whether an op reads anything that another writes, or a view of it. */
bool sb_reads_from(const sb_program *program, const sb_op *reader, const sb_op *writer);

/* Says whether a back end may do an op and the next at once. No two buffers of a run of such ops share
 * memory. */
typedef bool (*sb_fuses_next)(const sb_program *program, size_t op);

/* `fuses_next` is NULL for a back end that fuses nothing. */
sb_status sb_plan_memory(const sb_program *program, sb_operand_bytes operand_bytes, sb_fuses_next fuses_next,
                         sb_plan *plan, sb_error *error);

#endif
