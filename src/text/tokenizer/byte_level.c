/* GPT-2's kind of BPE: it merges bytes, and spells each byte as a printable character. */
#include "base/memory.h"
#include "text/tokenizer/bpe.h"

#include <utf8proc.h>

/* Bytes that Latin-1 cannot print (0 to 32, 127 to 160, and 173) take the codes from 256, in order. */
enum { LOW_CODES = 256, MIDDLE_CODES = LOW_CODES + 33, SOFT_HYPHEN_CODE = MIDDLE_CODES + 34 };

static int32_t code_of_byte(int32_t byte) {
    if (byte <= ' ')
        return LOW_CODES + byte;
    if (byte >= 127 && byte <= 160)
        return MIDDLE_CODES + byte - 127;
    return byte == 173 ? SOFT_HYPHEN_CODE : byte;
}

/* Gives -1 for a character that spells no byte. */
static int32_t byte_of_code(int32_t code) {
    if (code < 0 || code > SOFT_HYPHEN_CODE)
        return -1;
    if (code < LOW_CODES)
        return code_of_byte(code) == code ? code : -1;
    if (code < MIDDLE_CODES)
        return code - LOW_CODES;
    return code == SOFT_HYPHEN_CODE ? 173 : code - MIDDLE_CODES + 127;
}

size_t sb_spell_bytes(sb_text text, char *spelling) {
    size_t length = 0;
    for (size_t i = 0; i < text.length; i++)
        length +=
            (size_t)utf8proc_encode_char(code_of_byte((uint8_t)text.bytes[i]), (uint8_t *)spelling + length);
    return length;
}

static int32_t find_bytes(const sb_vocabulary *vocabulary, sb_text text, char *spelling) {
    return sb_vocabulary_find_text(vocabulary, (sb_text){spelling, sb_spell_bytes(text, spelling)});
}

static sb_status decode(const sb_token *token, sb_bytes *piece, sb_error *error) {
    if (token->kind == SB_TOKEN_ADDED)
        return sb_bytes_append(piece, token->spelling, error);
    const sb_text spelling = token->spelling;
    SB_TRY_MEMORY(sb_reserve(&piece->items, &piece->capacity, piece->count + spelling.length, 1, error));
    for (size_t at = 0; at < spelling.length;) {
        const sb_character character = sb_character_at(spelling, at);
        const int32_t byte = byte_of_code(character.code);
        if (byte >= 0)
            piece->items[piece->count++] = (char)byte;
        else
            SB_TRY(sb_bytes_append(piece, sb_text_slice(spelling, at, at + character.length), error));
        at += character.length;
    }
    return SAMEBITS_OK;
}

static sb_status load(const sb_source *source, const sb_vocabulary *vocabulary, const sb_preset *preset,
                      void **state, sb_error *error) {
    sb_bpe settings = {.vocabulary = vocabulary, .bytewise = true, .whole_words = preset->whole_words};
    for (int byte = 0; byte < 256; byte++) {
        const char text = (char)byte;
        char spelling[2];
        settings.byte_tokens[byte] = find_bytes(vocabulary, (sb_text){&text, 1}, spelling);
    }
    return sb_bpe_load(source, &settings, state, error);
}

static sb_status encode(const void *state, sb_text word, sb_workspace *workspace, sb_ids *ids,
                        sb_error *error) {
    const sb_bpe *bpe = state;
    if (bpe->whole_words) {
        SB_TRY_MEMORY(sb_reserve(&workspace->items, &workspace->capacity, 2 * word.length, 1, error));
        const int32_t token = find_bytes(bpe->vocabulary, word, workspace->items);
        if (token != SB_NO_TOKEN)
            return sb_ids_append(ids, token, error);
    }
    return sb_bpe_encode(bpe, word, workspace, ids, error);
}

const sb_token_model sb_byte_level_model = {
    .name = "gpt2",
    /* llama.cpp's defaults are Falcon's ids. In GPT-2's own vocabulary, 11 is the comma. */
    .roles = {.bos = 11, .eos = 11, .unknown = SB_NO_TOKEN, .guessed = true},
    .decode = decode,
    .load = load,
    .release = sb_bpe_release,
    .encode = encode,
};
