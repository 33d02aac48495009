#include "utf8.h"

#include <stdbool.h>
#include <string.h>
#include <utf8proc.h>

/* 0 for a byte that starts no character. */
static size_t length_from(unsigned char first) {
    if (first < 0x80)
        return 1;
    if (first < 0xc2 || first > 0xf4)
        return 0;
    return 2U + (first >= 0xe0) + (first >= 0xf0);
}

/* The second byte's range rules out overlong forms, surrogates and values past U+10FFFF. */
static bool continues(const utf8_printer *printer, unsigned char byte) {
    const unsigned char before = printer->count == 1 ? printer->pending[0] : 0;
    if ((before == 0xe0 && byte < 0xa0) || (before == 0xed && byte > 0x9f) ||
        (before == 0xf0 && byte < 0x90) || (before == 0xf4 && byte > 0x8f))
        return false;
    return (byte & 0xc0) == 0x80;
}

size_t utf8_end(utf8_printer *printer, char *whole) {
    static const char replacement[3] = "\xef\xbf\xbd";
    const size_t length = printer->count ? sizeof replacement : 0;
    memcpy(whole, replacement, length);
    printer->count = 0;
    return length;
}

size_t utf8_take(utf8_printer *printer, char byte, char *whole) {
    const size_t before = continues(printer, (unsigned char)byte) ? 0 : utf8_end(printer, whole);
    printer->pending[printer->count++] = (unsigned char)byte;
    const size_t length = length_from(printer->pending[0]);
    if (!length)
        return before + utf8_end(printer, whole + before);
    if (printer->count < length)
        return before;
    memcpy(whole + before, printer->pending, length);
    printer->count = 0;
    return before + length;
}

void utf8_finish(utf8_printer *printer) {
    char whole[UTF8_MOST_BYTES];
    fwrite(whole, 1, utf8_end(printer, whole), printer->stream);
}

void utf8_print(utf8_printer *printer, const char *bytes, size_t length) {
    char whole[UTF8_MOST_BYTES];
    for (size_t i = 0; i < length; i++)
        fwrite(whole, 1, utf8_take(printer, bytes[i], whole), printer->stream);
}

bool utf8_is_valid(const char *bytes, size_t length) {
    utf8proc_int32_t code;
    for (utf8proc_ssize_t step; length; bytes += step, length -= (size_t)step) {
        step = utf8proc_iterate((const utf8proc_uint8_t *)bytes, (utf8proc_ssize_t)length, &code);
        if (step < 0)
            return false;
    }
    return true;
}
