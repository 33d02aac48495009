/* Reads a list of texts, one a line, however it was saved, and gives each as UTF-8. */
#ifndef SB_CLI_LINES_H
#define SB_CLI_LINES_H

#include "samebits.h"

#include <stdio.h>

/* Bytes that grow. They start zeroed, and are for free(). */
typedef struct byte_buffer {
    char *bytes;
    size_t length, capacity;
} byte_buffer;

bool buffer_append(byte_buffer *buffer, const char *bytes, size_t length, samebits_error *error);

/* Starts zeroed. */
typedef struct line_reader {
    FILE *stream;
    const char *path;
    uint64_t bytes_read, size; /* the size is 0 for a pipe */
    uint64_t lines;
    unsigned char first_bytes[4];
    size_t first_count;
    size_t unit_bytes; /* 1, 2 or 4 */
    bool big_endian;
    int32_t ending;       /* LF or CR, once a line has ended */
    uint64_t empty_lines; /* that have been read and not yet given */
    int32_t ahead;        /* a unit that was put back, if the next is set */
    bool has_ahead;
} line_reader;

/* A path of - is standard input. */
bool lines_open(line_reader *reader, const char *path, samebits_error *error);
void lines_close(line_reader *reader);

/* Appends the next line without its ending, or clears `found`. */
bool lines_next(line_reader *reader, byte_buffer *text, bool *found, samebits_error *error);

#endif
