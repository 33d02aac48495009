/* Reads a file of JSON values: one, or one on each line, or several that each take many lines. */
#ifndef SB_CLI_VERIFY_RECORDS_H
#define SB_CLI_VERIFY_RECORDS_H

#include "cli/lines.h"
#include "common/json.h"

/* It starts zeroed, but for `lines`, which the caller opens. */
typedef struct record_reader {
    line_reader lines;
    buffer text;   /* of the last record, terminated; it is empty at the end */
    uint64_t line; /* on which that starts */
    bool has_one_a_line;
    bool is_event; /* it is the data of a server-sent event */
} record_reader;

bool records_next(record_reader *self, samebits_error *error);
void records_close(record_reader *self);

/* Gives the last record's value, for json_decref. A key that comes twice is refused, since readers disagree
 * on which counts. */
samebits_status records_parse(record_reader *self, json_t **value, samebits_error *error);

#endif
