/* Checks UTF-8 a byte at a time, and replaces the longest ill-formed parts as Unicode recommends. */
#include "base/utf8.h"

size_t sb_utf8_length(unsigned char first) {
    if (first < 0x80)
        return 1;
    if (first < 0xc2 || first > 0xf4)
        return 0;
    return 2U + (first >= 0xe0) + (first >= 0xf0);
}

/* The second byte's range rules out overlong forms, surrogates and values past U+10FFFF. */
static bool continues(const sb_utf8_repair *repair, unsigned char byte) {
    const unsigned char before = repair->count == 1 ? repair->pending[0] : 0;
    if ((before == 0xe0 && byte < 0xa0) || (before == 0xed && byte > 0x9f) ||
        (before == 0xf0 && byte < 0x90) || (before == 0xf4 && byte > 0x8f))
        return false;
    return sb_utf8_is_continuation(byte);
}

size_t sb_utf8_end(sb_utf8_repair *repair, char *whole) {
    static const char replacement[3] = SB_UTF8_REPLACEMENT;
    const size_t length = repair->count ? sizeof replacement : 0;
    memcpy(whole, replacement, length);
    repair->count = 0;
    return length;
}

size_t sb_utf8_take(sb_utf8_repair *repair, char byte, char *whole) {
    const size_t before = continues(repair, (unsigned char)byte) ? 0 : sb_utf8_end(repair, whole);
    repair->pending[repair->count++] = (unsigned char)byte;
    const size_t length = sb_utf8_length(repair->pending[0]);
    if (!length)
        return before + sb_utf8_end(repair, whole + before);
    if (repair->count < length)
        return before;
    memcpy(whole + before, repair->pending, length);
    repair->count = 0;
    return before + length;
}

bool sb_utf8_is_valid(sb_text text) {
    sb_utf8_repair repair = {0};
    char whole[SB_UTF8_MOST_BYTES];
    for (size_t i = 0; i < text.length; i++) {
        const unsigned char byte = (unsigned char)text.bytes[i];
        if (repair.count ? !continues(&repair, byte) : !sb_utf8_length(byte))
            return false;
        if (byte >= 0x80)
            sb_utf8_take(&repair, text.bytes[i], whole);
    }
    return !repair.count;
}
