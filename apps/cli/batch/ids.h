/* Finds the lines of a batch whose custom_id an earlier line has. */
#ifndef SB_CLI_BATCH_IDS_H
#define SB_CLI_BATCH_IDS_H

#include "common/json.h"

/* It starts zeroed, and its items are for free(). */
typedef struct batch_ids {
    struct batch_id {
        uint64_t line, first_line;
        uint8_t hash[16];
    } * items;
    size_t count, capacity;
} batch_ids;

/* A line without a readable id is passed over, since its answer will say so. */
bool ids_note(batch_ids *self, sb_text line, uint64_t number, samebits_error *error);

/* Keeps only the repeats. Call it once all lines are noted. */
void ids_settle(batch_ids *self);

/* Gives the first line with the id of this one, or 0 if that is this one. */
uint64_t ids_earlier_line(const batch_ids *self, uint64_t number);

#endif
