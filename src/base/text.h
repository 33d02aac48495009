/* A view of bytes that belong to something else. */
#ifndef SB_BASE_TEXT_H
#define SB_BASE_TEXT_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define SB_UTF8_MARK "\xEF\xBB\xBF"

/* The bytes are not terminated. */
typedef struct sb_text {
    const char *bytes;
    size_t length;
} sb_text;

static inline sb_text sb_text_of(const char *terminated) {
    return (sb_text){terminated, strlen(terminated)};
}

static inline sb_text sb_text_slice(sb_text text, size_t start, size_t end) {
    return (sb_text){text.bytes + start, end - start};
}

static inline bool sb_text_starts_with(sb_text text, sb_text head) {
    return text.length >= head.length && (!head.length || memcmp(text.bytes, head.bytes, head.length) == 0);
}

/* Drops a byte-order mark, which a caller who read a file as plain UTF-8 will have passed on. */
static inline sb_text sb_text_without_mark(sb_text text) {
    const sb_text mark = sb_text_of(SB_UTF8_MARK);
    return sb_text_starts_with(text, mark) ? sb_text_slice(text, mark.length, text.length) : text;
}

static inline bool sb_text_same(sb_text a, sb_text b) {
    return a.length == b.length && sb_text_starts_with(a, b);
}

static inline bool sb_text_equals(sb_text text, const char *terminated) {
    return sb_text_same(text, sb_text_of(terminated));
}

static inline bool sb_starts_with(const char *text, const char *head) {
    return strncmp(text, head, strlen(head)) == 0;
}

static inline bool sb_ends_with(const char *text, const char *tail) {
    return strlen(text) >= strlen(tail) && strcmp(text + strlen(text) - strlen(tail), tail) == 0;
}

/* Gives what follows the last slash. */
static inline const char *sb_file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Only ASCII letters have a case here, so that the locale plays no part. */
static inline bool sb_text_starts_ignoring_case(sb_text text, const char *head) {
    for (size_t i = 0; head[i]; i++) {
        const bool is_letter = (head[i] | 0x20) >= 'a' && (head[i] | 0x20) <= 'z';
        if (i == text.length || (text.bytes[i] ^ head[i]) & (is_letter ? ~0x20 : ~0))
            return false;
    }
    return true;
}

static inline bool sb_same_ignoring_case(const char *a, const char *b) {
    return strlen(a) == strlen(b) && sb_text_starts_ignoring_case(sb_text_of(a), b);
}

/* This hash for tables is FNV-1a, folded so that its low bits depend on all the others. */
static inline size_t sb_text_hash(sb_text text) {
    uint64_t state = 0xcbf29ce484222325U;
    for (size_t i = 0; i < text.length; i++)
        state = (state ^ (uint8_t)text.bytes[i]) * 0x100000001b3U;
    return (size_t)(state ^ state >> 32);
}

#endif
