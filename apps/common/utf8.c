#include "utf8.h"

#include <stdbool.h>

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

void utf8_finish(utf8_printer *printer) {
    if (printer->count)
        fputs("\xef\xbf\xbd", printer->stream);
    printer->count = 0;
}

void utf8_print(utf8_printer *printer, const char *bytes, size_t length) {
    for (size_t i = 0; i < length; i++) {
        const unsigned char byte = (unsigned char)bytes[i];
        if (!continues(printer, byte))
            utf8_finish(printer);
        printer->pending[printer->count++] = byte;
        const size_t whole = length_from(printer->pending[0]);
        if (!whole) {
            utf8_finish(printer);
        } else if (printer->count == whole) {
            fwrite(printer->pending, 1, whole, printer->stream);
            printer->count = 0;
        }
    }
}
