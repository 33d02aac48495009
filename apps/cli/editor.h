/* Line editing with a history, by Emacs's keys and the arrows. */
#ifndef SB_CLI_EDITOR_H
#define SB_CLI_EDITOR_H

#include "samebits.h"

/* Starts zeroed. */
typedef struct line_editor {
    char *text; /* terminated */
    size_t length, capacity, cursor;
    char **history; /* the last is the line being written */
    size_t history_count, shown;
} line_editor;

/* Whether there is a terminal that can move its cursor. */
bool editor_is_possible(void);

/* Reads a text that is not empty. An empty one means that the user is leaving. */
bool editor_read(line_editor *editor, samebits_error *error);
void editor_free(line_editor *editor);

#endif
