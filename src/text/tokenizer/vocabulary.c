#include "text/tokenizer/vocabulary.h"

#include "base/memory.h"
#include "format/gguf/gguf.h"
#include "text/tokenizer/keys.h"
#include "text/tokenizer/markers.h"
#include "text/tokenizer/roles.h"

#include <stdlib.h>

sb_status sb_token_array(const sb_source *source, const char *key, sb_need need, sb_value_type type,
                         size_t count, const sb_value **array, sb_error *error) {
    const char *path = sb_source_path(source);
    const sb_value *value = *array = sb_source_value(source, key);
    if (!value && need == SB_OPTIONAL)
        return SAMEBITS_OK;
    if (!value)
        return SB_FAIL(error, FILE, "%s: %s is missing; convert the model again", path, key);
    const bool same_words = type == SB_VALUE_I32 && value->type == SB_VALUE_U32;
    const bool same_bytes = type == SB_VALUE_U8 && value->type == SB_VALUE_I8;
    if (!value->is_array || (value->type != type && !same_words && !same_bytes))
        return SB_FAIL(error, FILE, "%s: %s has the wrong type; convert the model again", path, key);
    if (count && value->count != count)
        return SB_FAIL(error, FILE, "%s: %s has %zu entries for %zu tokens; convert the model again", path,
                       key, value->count, count);
    return SAMEBITS_OK;
}

static int hex_digit(char digit) {
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    return digit >= 'A' && digit <= 'F' ? digit - 'A' + 10 : -1;
}

int sb_spelled_byte(sb_text spelling) {
    if (spelling.length != 6 || !sb_text_starts_with(spelling, sb_text_of("<0x")) || spelling.bytes[5] != '>')
        return -1;
    const int high = hex_digit(spelling.bytes[3]), low = hex_digit(spelling.bytes[4]);
    return high < 0 || low < 0 ? -1 : high * 16 + low;
}

/* Above its id, a slot has seven bits of the hash, which spare most looks at other tokens. */
static int32_t tag_of(size_t hash) {
    return (int32_t)(hash >> 25 & 127) * SB_MOST_TOKENS;
}

static int32_t id_in(int32_t slot) {
    return slot == SB_NO_TOKEN ? SB_NO_TOKEN : slot & (SB_MOST_TOKENS - 1);
}

/* Finds the slot that holds the spelling, or the empty one where it would go. NULL matches by the tag alone.
 */
static inline int32_t *slot_of(const sb_vocabulary *vocabulary, size_t hash, const sb_text *spelling) {
    for (size_t at = hash;; at++) {
        int32_t *slot = &vocabulary->slots[at & vocabulary->slot_mask];
        if (*slot == SB_NO_TOKEN ||
            ((*slot ^ tag_of(hash)) < SB_MOST_TOKENS &&
             (!spelling || sb_text_same(vocabulary->tokens[id_in(*slot)].spelling, *spelling))))
            return slot;
    }
}

int32_t sb_vocabulary_find(const sb_vocabulary *vocabulary, sb_text spelling) {
    return id_in(*slot_of(vocabulary, sb_text_hash(spelling), &spelling));
}

/* A search misses the cache three times in a row, so each pass fetches what the next one reads. */
void sb_vocabulary_find_all(const sb_vocabulary *vocabulary, const sb_text *spellings, size_t count,
                            int32_t *ids) {
    size_t hashes[SB_MOST_SEARCHES];
    for (size_t i = 0; i < count; i++) {
        hashes[i] = sb_text_hash(spellings[i]);
        __builtin_prefetch(&vocabulary->slots[hashes[i] & vocabulary->slot_mask]);
    }
    for (size_t i = 0; i < count; i++)
        if ((ids[i] = id_in(*slot_of(vocabulary, hashes[i], NULL))) != SB_NO_TOKEN)
            __builtin_prefetch(&vocabulary->tokens[ids[i]]);
    for (size_t i = 0; i < count; i++)
        if (ids[i] != SB_NO_TOKEN)
            __builtin_prefetch(vocabulary->tokens[ids[i]].spelling.bytes);
    for (size_t i = 0; i < count; i++)
        ids[i] = id_in(*slot_of(vocabulary, hashes[i], &spellings[i]));
}

int32_t sb_vocabulary_find_text(const sb_vocabulary *vocabulary, sb_text spelling) {
    const int32_t id = sb_vocabulary_find(vocabulary, spelling);
    return id != SB_NO_TOKEN && sb_token_is_spellable(&vocabulary->tokens[id]) ? id : SB_NO_TOKEN;
}

static sb_status build_index(sb_vocabulary *vocabulary, sb_error *error) {
    size_t slots = 2;
    while (slots < 2 * (size_t)vocabulary->count)
        slots *= 2;
    SB_TRY_MEMORY(vocabulary->slots = sb_allocate(slots, sizeof(int32_t), error));
    memset(vocabulary->slots, 0xff, slots * sizeof(int32_t));
    vocabulary->slot_mask = slots - 1;
    for (int32_t id = 0; id < vocabulary->count; id++) {
        const sb_token *token = &vocabulary->tokens[id];
        const size_t hash = sb_text_hash(token->spelling);
        if (token->kind != SB_TOKEN_UNUSED)
            *slot_of(vocabulary, hash, &token->spelling) = tag_of(hash) | id;
    }
    return SAMEBITS_OK;
}

static sb_status load_tokens(sb_vocabulary *vocabulary, const sb_source *source, sb_error *error) {
    const sb_value *spellings, *kinds, *rules;
    SB_TRY(sb_token_array(source, SB_KEY_TOKENS, SB_REQUIRED, SB_VALUE_TEXT, 0, &spellings, error));
    const size_t count = spellings->count;
    if (count == 0 || count > SB_MOST_TOKENS)
        return SB_FAIL(error, FILE, "%s: %s has %zu tokens, not 1 to %d; convert the model again",
                       sb_source_path(source), SB_KEY_TOKENS, count, SB_MOST_TOKENS);
    SB_TRY(sb_token_array(source, SB_KEY_TOKEN_KINDS, SB_OPTIONAL, SB_VALUE_I32, count, &kinds, error));
    SB_TRY(sb_token_array(source, SB_KEY_TOKEN_RULES, SB_OPTIONAL, SB_VALUE_U8, count, &rules, error));
    SB_TRY_MEMORY(vocabulary->tokens = sb_allocate(count, sizeof(sb_token), error));
    sb_expect_dense(vocabulary->tokens, count * sizeof(sb_token));
    vocabulary->count = (int32_t)count;
    for (size_t id = 0; id < count; id++) {
        const uint32_t kind = kinds ? sb_array_word(kinds, id) : SB_TOKEN_NORMAL;
        if (kind > SB_TOKEN_BYTE)
            return SB_FAIL(error, FILE, "%s: %s gives token %zu the unknown type %u; convert the model again",
                           sb_source_path(source), SB_KEY_TOKEN_KINDS, id, kind);
        vocabulary->tokens[id] = (sb_token){.spelling = ((const sb_text *)spellings->items)[id],
                                            .kind = kind ? (sb_token_kind)kind : SB_TOKEN_NORMAL,
                                            .rules = rules ? ((const uint8_t *)rules->items)[id] : 0};
    }
    return build_index(vocabulary, error);
}

static sb_status read_origin(sb_vocabulary *vocabulary, const sb_source *source, sb_error *error) {
    uint32_t version = 0;
    vocabulary->architecture = sb_text_of("");
    SB_TRY(sb_source_text(source, "general.architecture", SB_OPTIONAL, &vocabulary->architecture, error));
    SB_TRY(sb_source_u32(source, SB_FORMAT_VERSION_KEY, SB_OPTIONAL, &version, error));
    const sb_text name = vocabulary->architecture;
    vocabulary->first_format = version == 1;
    vocabulary->of_encoder =
        !vocabulary->first_format &&
        (memmem(name.bytes, name.length, "bert", strlen("bert")) || sb_text_equals(name, "gemma-embedding"));
    return SAMEBITS_OK;
}

static sb_status decode_pieces(sb_vocabulary *vocabulary, sb_piece_decoder *decode, sb_error *error) {
    for (int32_t id = 0; id < vocabulary->count; id++) {
        sb_token *token = &vocabulary->tokens[id];
        token->piece_start = vocabulary->pieces.count;
        if (sb_token_is_text(token))
            SB_TRY(decode(token, &vocabulary->pieces, error));
        token->piece_length = vocabulary->pieces.count - token->piece_start;
        SB_TRY(sb_bytes_append(&vocabulary->pieces, (sb_text){"", 1}, error));
    }
    return SAMEBITS_OK;
}

sb_status sb_vocabulary_load(sb_vocabulary *vocabulary, const sb_source *source, sb_token_roles defaults,
                             sb_piece_decoder *decode, sb_error *error) {
    vocabulary->roles = defaults;
    SB_TRY(load_tokens(vocabulary, source, error));
    SB_TRY(read_origin(vocabulary, source, error));
    SB_TRY(sb_roles_load(vocabulary, source, error));
    SB_TRY(sb_end_tokens_load(vocabulary, source, error));
    SB_TRY(decode_pieces(vocabulary, decode, error));
    return sb_markers_load(vocabulary, source, error);
}

void sb_vocabulary_free(sb_vocabulary *vocabulary) {
    free(vocabulary->tokens);
    free(vocabulary->slots);
    free(vocabulary->pieces.items);
    free(vocabulary->end_tokens.items);
}
