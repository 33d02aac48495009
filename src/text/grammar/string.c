/* Reads a JSON string byte by byte. A character that has begun, in UTF-8 or as an escape, stands for the
 * range of those that it could become, so no byte is taken that leads nowhere. */
#include "base/sizes.h"
#include "base/utf8.h"
#include "text/grammar/frame.h"

enum { BEFORE, BETWEEN_CHARACTERS, IN_UTF8, AFTER_BACKSLASH, IN_HEX };

bool sb_string_is_between_characters(const sb_frame *frame) {
    return frame->phase == BETWEEN_CHARACTERS;
}

static bool has_room_for(const sb_form *form, const sb_frame *frame, uint32_t low, uint32_t high) {
    if (frame->count >= form->most || low > high || (low >= 0xD800 && high <= 0xDFFF))
        return false;
    const sb_automaton *automaton = form->automaton;
    if (!automaton)
        return true;
    for (uint32_t index = sb_class_of(automaton, low), last = sb_class_of(automaton, high); index <= last;
         index++)
        if (sb_can_match(automaton, sb_next_state(automaton, frame->index, index),
                         form->most - frame->count - 1))
            return true;
    return false;
}

/* U+0000 is never written, as many readers refuse it. */
sb_character_range sb_string_pending(const sb_frame *frame) {
    const uint32_t code = frame->string.code, bits = frame->pending_bits;
    return (sb_character_range){SB_MAX(code << bits, SB_MAX(frame->string.least_code, 1)),
                                SB_MIN(((code + 1) << bits) - 1, SB_LAST_CHARACTER)};
}

/* `code` lacks its last `pending_bits`. */
static bool read_bits(const sb_form *form, sb_frame *frame, uint8_t phase, uint32_t code,
                      uint32_t pending_bits) {
    frame->pending_bits = (uint8_t)pending_bits;
    frame->string.code = code;
    const sb_character_range range = sb_string_pending(frame);
    if (!has_room_for(form, frame, range.low, range.high))
        return false;
    frame->phase = pending_bits ? phase : BETWEEN_CHARACTERS;
    if (pending_bits)
        return true;
    frame->count++;
    frame->string.least_code = 0;
    frame->string.hash = sb_mix(frame->string.hash, code);
    if (form->automaton)
        frame->index = sb_next_state(form->automaton, frame->index, sb_class_of(form->automaton, code));
    return true;
}

static bool start_character(const sb_form *form, sb_frame *frame, uint8_t byte) {
    static const uint32_t least_codes[] = {0, 0x80, 0x800, 0x10000};
    if (byte == '\\')
        return read_bits(form, frame, AFTER_BACKSLASH, 0, 16);
    if (byte < 0x80)
        return byte >= ' ' && read_bits(form, frame, IN_UTF8, byte, 0);
    const uint32_t more = byte >= 0xF0 ? 3 : byte >= 0xE0 ? 2 : 1;
    frame->string.least_code = least_codes[more];
    return byte >= 0xC0 && byte < 0xF8 && read_bits(form, frame, IN_UTF8, byte & (0x3FU >> more), 6 * more);
}

static bool read_escape(const sb_form *form, sb_frame *frame, uint8_t byte) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = memchr(letters, byte, sizeof letters - 1);
    if (letter)
        return read_bits(form, frame, IN_HEX, (uint32_t)meanings[letter - letters], 0);
    return byte == 'u' && read_bits(form, frame, IN_HEX, 0, 16);
}

static bool read_inside(const sb_form *form, sb_frame *frame, uint8_t byte) {
    const uint32_t code = frame->string.code, pending = frame->pending_bits;
    const uint32_t digit = byte - (uint32_t)'0', letter = (byte | 0x20U) - 'a';
    switch (frame->phase) {
    case BEFORE:
        frame->phase = BETWEEN_CHARACTERS;
        return byte == '"';
    case BETWEEN_CHARACTERS:
        return start_character(form, frame, byte);
    case IN_UTF8:
        return sb_utf8_is_continuation(byte) &&
               read_bits(form, frame, IN_UTF8, code << 6 | (byte & 0x3FU), pending - 6);
    case AFTER_BACKSLASH:
        return read_escape(form, frame, byte);
    default:
        return (digit < 10 || letter < 6) &&
               read_bits(form, frame, IN_HEX, code << 4 | (digit < 10 ? digit : letter + 10), pending - 4);
    }
}

sb_string_result sb_string_read(const sb_form *form, sb_frame *frame, uint8_t byte) {
    if (frame->phase != BETWEEN_CHARACTERS || byte != '"')
        return read_inside(form, frame, byte) ? SB_STRING_GOES_ON : SB_STRING_REFUSES;
    const bool matches = !form->automaton || sb_can_match(form->automaton, frame->index, 0);
    return matches && frame->count >= form->least ? SB_STRING_ENDS : SB_STRING_REFUSES;
}
