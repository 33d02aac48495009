/* Follows a grammar at random over a small vocabulary, and checks what must hold for any schema. */
#ifndef SB_TESTS_GRAMMAR_WALK_H
#define SB_TESTS_GRAMMAR_WALK_H

#include "base/memory.h"
#include "base/sizes.h"
#include "text/grammar/matcher.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

/* Token i is byte i, and these follow. */
static const char *const longer_pieces[] = {"\":",
                                            "\",\"",
                                            "\"}",
                                            "\"]",
                                            "{\"",
                                            "[]",
                                            "},{",
                                            ": ",
                                            "\n  ",
                                            "true",
                                            "null",
                                            "12",
                                            "-0.5",
                                            "e+",
                                            "ab",
                                            "ab",
                                            "a\"",
                                            "\\n",
                                            "\\u",
                                            "00",
                                            "\xc3\xa9",
                                            "a\xe2\x82",
                                            "\xac\"",
                                            "",
                                            "<t>",
                                            "</t>",
                                            "/t>{",
                                            "/t>x",
                                            "\xf0\x9f\x98\x80"};
#define WALK_TOKENS (256 + SB_COUNT(longer_pieces))

/* It is made once and kept. */
static inline const sb_token_tree *walk_tokens(void) {
    static sb_token tokens[WALK_TOKENS];
    static sb_vocabulary vocabulary = {tokens, .count = WALK_TOKENS};
    static sb_token_tree *tree;
    static int32_t no_spelling = SB_NO_TOKEN;
    vocabulary.slots = &no_spelling;
    for (size_t i = 0; !tree && i < WALK_TOKENS; i++) {
        const char byte = (char)i;
        const sb_text piece = i < 256 ? (sb_text){&byte, 1} : sb_text_of(longer_pieces[i - 256]);
        tokens[i] = (sb_token){.piece_start = vocabulary.pieces.count, .piece_length = piece.length};
        if (sb_bytes_append(&vocabulary.pieces, piece, NULL))
            abort();
    }
    if (!tree && sb_token_tree_create(&vocabulary, &tree, NULL))
        abort();
    return tree;
}

/* Gives how many tokens the mask allows, or -1 if it disagrees with trying each token. */
static inline int list_allowed(sb_matcher *matcher, int32_t *choices) {
    uint8_t allowed[WALK_TOKENS] = {0};
    int count = 0;
    sb_matcher_mask(matcher, allowed);
    for (int32_t token = 0; token < (int32_t)WALK_TOKENS; token++) {
        if (allowed[token] != sb_matcher_allows(matcher, token))
            return -1;
        if (allowed[token])
            choices[count++] = token;
    }
    return count;
}

/* Half of the choices close whatever is open, where that is allowed. */
static inline int32_t choose_token(sb_matcher *matcher, const int32_t *choices, int count, uint64_t random) {
    for (const char *closer = "\"]}"; random % 2 && *closer; closer++)
        if (sb_matcher_allows(matcher, *closer))
            return *closer;
    return choices[random / 2 % (uint64_t)count];
}

/* A named token is never text, so then no token may be left to spell that byte. */
static inline bool names_a_byte(const sb_grammar *grammar) {
    const sb_ranges *named = &grammar->network.named_tokens;
    return named->count && named->items[0].low <= UINT8_MAX;
}

/* NULL if all held. A schema has no markers around its JSON. */
static inline const char *walk_grammar(const sb_grammar *grammar, uint64_t seed, uint32_t steps) {
    sb_matcher matcher = {0};
    sb_bytes text = {0};
    const char *fault = NULL;
    sb_matcher_open(&matcher, grammar, NULL);
    for (uint32_t step = 0; !fault && !matcher.fault && step < steps; step++) {
        int32_t choices[WALK_TOKENS];
        const int count = list_allowed(&matcher, choices);
        if (count < 0)
            fault = "the mask is wrong";
        if (count == 0 && !sb_matcher_is_complete(&matcher) && !names_a_byte(grammar))
            fault = "a dead end";
        if (count <= 0)
            break;
        const int32_t token = choose_token(&matcher, choices, count, sb_mix(seed, step));
        if (!sb_matcher_advance(&matcher, token) ||
            sb_bytes_append(&text, sb_token_tree_piece(grammar->tokens, token), NULL))
            fault = "an allowed token was refused";
    }
    json_t *value = json_loadb(text.items, text.count, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, NULL);
    if (matcher.fault)
        fault = matcher.fault == SB_MATCHER_TOO_AMBIGUOUS ? NULL : "out of memory";
    else if (!fault && !value && grammar->schema.bytes && sb_matcher_is_complete(&matcher))
        fault = "the output is not JSON";
    json_decref(value);
    free(text.items);
    sb_matcher_close(&matcher);
    return fault;
}

static inline void walk_or_abort(samebits_grammar_options options, uint64_t seed) {
    sb_grammar grammar = {0};
    const char *fault =
        sb_grammar_open(&grammar, walk_tokens(), &options, NULL) ? NULL : walk_grammar(&grammar, seed, 24);
    if (fault) {
        fprintf(stderr, "%s\n", fault);
        abort();
    }
    sb_grammar_close(&grammar);
}

#endif
