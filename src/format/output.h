/* A file that appears whole or not at all. */
#ifndef SB_FORMAT_OUTPUT_H
#define SB_FORMAT_OUTPUT_H

#include "base/error.h"

#include <limits.h>
#include <stdio.h>

typedef struct sb_output {
    const char *path;
    char target[PATH_MAX]; /* the path, with links followed */
    char temporary[PATH_MAX + 40];
    FILE *stream;
    uint64_t position;
    int failure; /* the errno of the first write that failed */
} sb_output;

sb_status sb_output_open(sb_output *output, const char *path, sb_error *error);

/* A failure is kept for sb_output_check and sb_output_close to report. */
void sb_output_write(sb_output *output, const void *bytes, size_t size);
sb_status sb_output_check(const sb_output *output, sb_error *error);

/* Gives the file its name if `status` and all writes are fine, and else removes it. Returns the outcome. */
sb_status sb_output_close(sb_output *output, sb_status status, sb_error *error);

#endif
