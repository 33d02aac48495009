/* The tokens, a way to find them by spelling, and those with a role. */
#ifndef SB_TEXT_TOKENIZER_VOCABULARY_H
#define SB_TEXT_TOKENIZER_VOCABULARY_H

#include "text/tokenizer/bytes.h"

enum { SB_NO_TOKEN = -1, SB_MOST_TOKENS = 1 << 24 };

/* These are GGUF's numbers. */
typedef enum sb_token_kind {
    SB_TOKEN_NORMAL = 1,
    SB_TOKEN_UNKNOWN = 2,
    SB_TOKEN_CONTROL = 3,
    SB_TOKEN_ADDED = 4,
    SB_TOKEN_UNUSED = 5,
    SB_TOKEN_BYTE = 6
} sb_token_kind;

/* How a token is recognised in a text. Stored in files. */
enum {
    SB_RULE_STRIP_LEFT = 1,
    SB_RULE_STRIP_RIGHT = 2,
    SB_RULE_SINGLE_WORD = 4,
    SB_RULE_NORMALIZED = 8,
    SB_RULE_CONTINUES = 16, /* a WordPiece token that continues a word, though it starts with U+2581 */
    SB_RULE_IN_MODEL = 32   /* an added token that WordPiece or Unigram may also produce */
};

typedef struct sb_token {
    sb_text spelling; /* in the source's memory */
    size_t piece_start, piece_length;
    sb_token_kind kind;
    uint8_t rules;
    bool guarded; /* a control token, or an added one that acts as one: no chat message may spell it */
} sb_token;

/* A token model gives defaults for these, which the file overrides. */
typedef struct sb_token_roles {
    int32_t bos, eos, unknown, padding;
    bool add_bos, add_eos;
    bool ends_with_separator; /* BERT's files name its BOS and EOS as CLS and SEP */
    bool guessed; /* the default BOS and EOS count only if they are control tokens or must be added */
    uint32_t pair_separators; /* how many EOS tokens part the texts of a pair */
    bool pair_typed;          /* the second text has a token type of its own */
    bool cuts_start;          /* a text that is too long loses its start, and not its end */
} sb_token_roles;

typedef struct sb_vocabulary {
    sb_token *tokens;
    int32_t count;
    int32_t *slots; /* open addressing by spelling */
    size_t slot_mask;
    sb_bytes pieces; /* what the tokens add to a text, each terminated */
    sb_token_roles roles;
    sb_ids end_tokens;
    sb_text architecture; /* empty for a folder */
    bool first_format;    /* converted by release 0.1.0, so a text keeps the ids that it had there */
    bool of_encoder;      /* what the keys leave unsaid is as in BERT's family */
    bool plain_markers;   /* a folder has tokens that a file would misread without SB_KEY_EXACT_KINDS */
} sb_vocabulary;

/* Appends the bytes that a token which is part of the text stands for. */
typedef sb_status sb_piece_decoder(const sb_token *token, sb_bytes *piece, sb_error *error);

sb_status sb_vocabulary_load(sb_vocabulary *vocabulary, const sb_source *source, sb_token_roles defaults,
                             sb_piece_decoder *decode, sb_error *error);
void sb_vocabulary_free(sb_vocabulary *vocabulary);

int32_t sb_vocabulary_find(const sb_vocabulary *vocabulary, sb_text spelling);

/* Finds up to SB_MOST_SEARCHES at once, in less time. */
enum { SB_MOST_SEARCHES = 96 };
void sb_vocabulary_find_all(const sb_vocabulary *vocabulary, const sb_text *spellings, size_t count,
                            int32_t *ids);

/* As sb_vocabulary_find, but never a guarded token: plain text must not be able to spell one. */
int32_t sb_vocabulary_find_text(const sb_vocabulary *vocabulary, sb_text spelling);

static inline bool sb_vocabulary_has(const sb_vocabulary *vocabulary, const char *spelling) {
    return sb_vocabulary_find(vocabulary, sb_text_of(spelling)) != SB_NO_TOKEN;
}

static inline bool sb_token_is_control(const sb_token *token) {
    return token->kind == SB_TOKEN_CONTROL || token->kind == SB_TOKEN_UNKNOWN;
}

static inline bool sb_token_is_text(const sb_token *token) {
    return !sb_token_is_control(token) && token->kind != SB_TOKEN_UNUSED;
}

/* Whether a model may make it from the letters of a word. */
static inline bool sb_token_is_spellable(const sb_token *token) {
    return sb_token_is_text(token) && !token->guarded;
}

/* The byte that a spelling such as <0x0A> names, or -1. */
int sb_spelled_byte(sb_text spelling);

/* An array of one type, with `count` items unless that is 0. NULL if it is optional and missing. */
sb_status sb_token_array(const sb_source *source, const char *key, sb_need need, sb_value_type type,
                         size_t count, const sb_value **array, sb_error *error);

/* The bits of one item of an array of 32-bit numbers. */
static inline uint32_t sb_array_word(const sb_value *array, size_t index) {
    uint32_t word;
    memcpy(&word, (const char *)array->items + index * sizeof word, sizeof word);
    return word;
}

#endif
