#include "text/vocabulary.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "text/keys.h"

#include <stdlib.h>

/* Many files name one end token though the model uses several, so these always count, as in llama.cpp. */
static const char *const END_SPELLINGS[] = {"<|endoftext|>", "<|end_of_text|>", "<|im_end|>",   "<|eot_id|>",
                                            "<|eom_id|>",    "<|end|>",         "<end_of_turn>"};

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

/* The slot that holds the spelling, or the empty one where it would go. */
static int32_t *slot_of(const sb_vocabulary *vocabulary, sb_text spelling) {
    for (size_t at = sb_text_hash(spelling);; at++) {
        int32_t *slot = &vocabulary->slots[at & vocabulary->slot_mask];
        if (*slot == SB_NO_TOKEN || sb_text_same(vocabulary->tokens[*slot].spelling, spelling))
            return slot;
    }
}

int32_t sb_vocabulary_find(const sb_vocabulary *vocabulary, sb_text spelling) {
    return *slot_of(vocabulary, spelling);
}

int32_t sb_vocabulary_find_text(const sb_vocabulary *vocabulary, sb_text spelling) {
    const int32_t id = sb_vocabulary_find(vocabulary, spelling);
    return id != SB_NO_TOKEN && sb_token_is_spellable(&vocabulary->tokens[id]) ? id : SB_NO_TOKEN;
}

static sb_status build_index(sb_vocabulary *vocabulary, sb_error *error) {
    size_t slots = 2;
    while (slots < 2 * (size_t)vocabulary->count)
        slots *= 2;
    vocabulary->slots = sb_allocate(slots, sizeof(int32_t), error);
    if (!vocabulary->slots)
        return SAMEBITS_ERROR_MEMORY;
    memset(vocabulary->slots, 0xff, slots * sizeof(int32_t));
    vocabulary->slot_mask = slots - 1;
    for (int32_t id = 0; id < vocabulary->count; id++)
        if (vocabulary->tokens[id].kind != SB_TOKEN_UNUSED)
            *slot_of(vocabulary, vocabulary->tokens[id].spelling) = id;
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
    vocabulary->tokens = sb_allocate(count, sizeof(sb_token), error);
    if (!vocabulary->tokens)
        return SAMEBITS_ERROR_MEMORY;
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

static sb_status check_id(const sb_vocabulary *vocabulary, const sb_source *source, const char *key,
                          uint32_t id, sb_error *error) {
    if (id < (uint32_t)vocabulary->count)
        return SAMEBITS_OK;
    return SB_FAIL(error, FILE, "%s: %s is %u, but there are %d tokens; convert the model again",
                   sb_source_path(source), key, id, vocabulary->count);
}

/* `id` holds the default. Writers store "none" as the largest number. */
static sb_status load_role(const sb_vocabulary *vocabulary, const sb_source *source, const char *key,
                           bool guessed, int32_t *id, sb_error *error) {
    if (*id >= vocabulary->count || (guessed && *id >= 0 && !sb_token_is_control(&vocabulary->tokens[*id])))
        *id = SB_NO_TOKEN;
    uint32_t stored = (uint32_t)*id;
    SB_TRY(sb_source_u32(source, key, SB_OPTIONAL, &stored, error));
    *id = (int32_t)stored;
    return stored == UINT32_MAX ? SAMEBITS_OK : check_id(vocabulary, source, key, stored, error);
}

static sb_status load_roles(sb_vocabulary *vocabulary, const sb_source *source, sb_error *error) {
    sb_token_roles *roles = &vocabulary->roles;
    const char *eos_key = roles->ends_with_separator ? SB_KEY_SEPARATOR : SB_KEY_EOS;
    const char *add_eos_key = roles->ends_with_separator ? SB_KEY_ADD_SEPARATOR : SB_KEY_ADD_EOS;
    SB_TRY(sb_source_bool(source, SB_KEY_ADD_BOS, SB_OPTIONAL, &roles->add_bos, error));
    SB_TRY(sb_source_bool(source, add_eos_key, SB_OPTIONAL, &roles->add_eos, error));
    SB_TRY(load_role(vocabulary, source, SB_KEY_BOS, roles->guessed && !roles->add_bos, &roles->bos, error));
    if (roles->ends_with_separator)
        SB_TRY(load_role(vocabulary, source, SB_KEY_CLASS, false, &roles->bos, error));
    SB_TRY(load_role(vocabulary, source, eos_key, roles->guessed && !roles->add_eos, &roles->eos, error));
    SB_TRY(load_role(vocabulary, source, SB_KEY_UNKNOWN, false, &roles->unknown, error));
    /* Nothing depends on it but a few templates, and some files name one that does not exist. */
    uint32_t padding = UINT32_MAX;
    sb_source_u32(source, SB_KEY_PADDING, SB_OPTIONAL, &padding, NULL);
    roles->padding = padding < (uint32_t)vocabulary->count ? (int32_t)padding : SB_NO_TOKEN;
    const bool lacks_bos = roles->add_bos && roles->bos == SB_NO_TOKEN;
    if (lacks_bos || (roles->add_eos && roles->eos == SB_NO_TOKEN))
        return SB_FAIL(error, FILE, "%s: the tokenizer adds a token that %s does not name; set that token",
                       sb_source_path(source), lacks_bos ? SB_KEY_BOS : eos_key);
    return SAMEBITS_OK;
}

static sb_status load_end_tokens(sb_vocabulary *vocabulary, const sb_source *source, sb_error *error) {
    sb_ids *ends = &vocabulary->end_tokens;
    int32_t turn = SB_NO_TOKEN, message = SB_NO_TOKEN;
    SB_TRY(load_role(vocabulary, source, SB_KEY_EOT, false, &turn, error));
    SB_TRY(load_role(vocabulary, source, SB_KEY_EOM, false, &message, error));
    SB_TRY(sb_ids_include(ends, vocabulary->roles.eos, error));
    SB_TRY(sb_ids_include(ends, turn, error));
    SB_TRY(sb_ids_include(ends, message, error));
    const sb_value *listed;
    SB_TRY(sb_token_array(source, SB_KEY_END_TOKENS, SB_OPTIONAL, SB_VALUE_I32, 0, &listed, error));
    for (size_t i = 0; listed && i < listed->count; i++) {
        SB_TRY(check_id(vocabulary, source, SB_KEY_END_TOKENS, sb_array_word(listed, i), error));
        SB_TRY(sb_ids_include(ends, (int32_t)sb_array_word(listed, i), error));
    }
    for (size_t i = 0; i < SB_COUNT(END_SPELLINGS); i++) {
        const int32_t id = sb_vocabulary_find(vocabulary, sb_text_of(END_SPELLINGS[i]));
        if (id != SB_NO_TOKEN && vocabulary->tokens[id].kind == SB_TOKEN_NORMAL)
            vocabulary->tokens[id].kind = SB_TOKEN_CONTROL;
        SB_TRY(sb_ids_include(ends, id, error));
    }
    return SAMEBITS_OK;
}

/* Many vocabularies do not mark all of their turn markers as special, but their spelling gives them away. */
static void guard_tokens(sb_vocabulary *vocabulary) {
    static const char *const MARKER_STARTS[] = {"<|", "<\xEF\xBD\x9C", "<start_of_turn>", "[INST]",
                                                "[/INST]"};
    for (int32_t id = 0; id < vocabulary->count; id++) {
        sb_token *token = &vocabulary->tokens[id];
        token->guarded = sb_token_is_control(token);
        if (token->kind != SB_TOKEN_ADDED)
            continue;
        token->guarded = id == vocabulary->roles.bos;
        for (size_t i = 0; i < SB_COUNT(MARKER_STARTS); i++)
            token->guarded |= sb_text_starts_with(token->spelling, sb_text_of(MARKER_STARTS[i]));
        for (size_t i = 0; i < vocabulary->end_tokens.count; i++)
            token->guarded |= id == vocabulary->end_tokens.items[i];
    }
}

/* Phi-3's markers swallow the white space after them, which its files from llama.cpp cannot say. */
static void assume_phi3_rules(sb_vocabulary *vocabulary, const sb_source *source) {
    sb_text architecture = {"", 0}, model = {"", 0};
    sb_source_text(source, "general.architecture", SB_OPTIONAL, &architecture, NULL);
    sb_source_text(source, SB_KEY_TOKEN_MODEL, SB_OPTIONAL, &model, NULL);
    if (!sb_text_equals(architecture, "phi3") || !sb_text_equals(model, "llama") ||
        sb_source_value(source, SB_KEY_RANKED_MERGES))
        return;
    for (int32_t id = 0; id < vocabulary->count; id++) {
        sb_token *token = &vocabulary->tokens[id];
        if ((token->kind == SB_TOKEN_CONTROL || token->kind == SB_TOKEN_ADDED) &&
            id != vocabulary->roles.bos && id != vocabulary->roles.unknown &&
            !sb_text_equals(token->spelling, "<|endoftext|>"))
            token->rules |= SB_RULE_STRIP_RIGHT;
    }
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
    SB_TRY(load_roles(vocabulary, source, error));
    SB_TRY(load_end_tokens(vocabulary, source, error));
    guard_tokens(vocabulary);
    assume_phi3_rules(vocabulary, source);
    return decode_pieces(vocabulary, decode, error);
}

void sb_vocabulary_free(sb_vocabulary *vocabulary) {
    free(vocabulary->tokens);
    free(vocabulary->slots);
    free(vocabulary->pieces.items);
    free(vocabulary->end_tokens.items);
}
