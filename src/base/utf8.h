/* Turns a stream of bytes into whole UTF-8 characters, with U+FFFD for each ill-formed part. */
#ifndef SB_BASE_UTF8_H
#define SB_BASE_UTF8_H

#include "base/text.h"

#define SB_UTF8_REPLACEMENT "\xef\xbf\xbd"

/* The start of a character that is not whole yet. It starts zeroed. */
typedef struct sb_utf8_repair {
    unsigned char pending[4];
    size_t count;
} sb_utf8_repair;

/* These take one byte, or the end of the stream, and return how many bytes they wrote to `whole`. */
enum { SB_UTF8_MOST_BYTES = 6 };
size_t sb_utf8_take(sb_utf8_repair *repair, char byte, char *whole);
size_t sb_utf8_end(sb_utf8_repair *repair, char *whole);

/* The length of the character that starts with this byte, or 0 if none does. */
size_t sb_utf8_length(unsigned char first);

static inline bool sb_utf8_is_continuation(int byte) {
    return (byte & 0xc0) == 0x80;
}

bool sb_utf8_is_valid(sb_text text);

#endif
