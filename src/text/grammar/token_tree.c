/* Builds the tree of a vocabulary's pieces. */
#include "text/grammar/token_tree.h"

#include "base/memory.h"
#include "base/sizes.h"

#include <stdlib.h>

typedef struct token_piece {
    sb_text text;
    int32_t token;
} token_piece;

static uint8_t plain_length(sb_text piece) {
    uint8_t characters = 0;
    for (size_t at = 0; at < piece.length; characters++) {
        const sb_character character = sb_character_at(piece, at);
        if (character.code < ' ' || character.code == '"' || character.code == '\\')
            return 0;
        at += character.length;
    }
    return characters;
}

static int compare_pieces(const void *a, const void *b) {
    const sb_text first = ((const token_piece *)a)->text, second = ((const token_piece *)b)->text;
    const int order = memcmp(first.bytes, second.bytes, SB_MIN(first.length, second.length));
    return order ? order : SB_COMPARE(first.length, second.length);
}

/* Pieces come sorted, and `path` holds the previous one's nodes. Tokens with equal pieces each get a leaf. */
static sb_status add_piece(sb_token_nodes *nodes, uint32_t *path, sb_text last, token_piece piece, bool plain,
                           sb_error *error) {
    const sb_text text = piece.text;
    SB_TRY_MEMORY(
        sb_reserve(&nodes->items, &nodes->capacity, nodes->count + text.length, sizeof *nodes->items, error));
    size_t common = 0;
    while (common < SB_MIN(last.length, text.length - 1) && last.bytes[common] == text.bytes[common])
        common++;
    for (size_t depth = common; depth < text.length; depth++) {
        path[depth] = (uint32_t)nodes->count;
        const int32_t code = plain ? sb_character_before(text, depth + 1).code : 0;
        nodes->items[nodes->count++] =
            (sb_token_node){.token = depth + 1 == text.length ? piece.token : SB_NO_TOKEN,
                            .code = (uint32_t)SB_MAX(code, 0),
                            .byte = (uint8_t)text.bytes[depth],
                            .depth = (uint8_t)depth};
    }
    for (size_t depth = 0; depth < text.length; depth++)
        nodes->items[path[depth]].end = (uint32_t)nodes->count;
    return SAMEBITS_OK;
}

static sb_status add_pieces(sb_token_tree *tree, const token_piece *pieces, bool plain, sb_error *error) {
    uint32_t path[SB_LONGEST_PIECE] = {0};
    sb_text last = {"", 0};
    for (uint32_t i = 0; i < tree->count; i++) {
        if (!pieces[i].text.length || (tree->plain_lengths[pieces[i].token] > 0) != plain)
            continue;
        SB_TRY(add_piece(plain ? &tree->plain : &tree->others, path, last, pieces[i], plain, error));
        last = pieces[i].text;
    }
    return SAMEBITS_OK;
}

static sb_status fill(sb_token_tree *tree, token_piece *pieces, sb_error *error) {
    for (int32_t token = 0; token < tree->vocabulary->count; token++) {
        pieces[token] = (token_piece){sb_token_tree_piece(tree, token), token};
        tree->plain_lengths[token] = plain_length(pieces[token].text);
    }
    qsort(pieces, tree->count, sizeof *pieces, compare_pieces);
    SB_TRY(add_pieces(tree, pieces, true, error));
    return add_pieces(tree, pieces, false, error);
}

sb_status sb_token_tree_create(const sb_vocabulary *vocabulary, sb_token_tree **tree, sb_error *error) {
    sb_token_tree *made = *tree = sb_allocate(1, sizeof *made, error);
    SB_TRY_MEMORY(made);
    made->vocabulary = vocabulary;
    made->count = (uint32_t)vocabulary->count;
    made->plain_lengths = sb_allocate(made->count, 1, error);
    token_piece *pieces = sb_allocate(made->count, sizeof *pieces, error);
    const sb_status status =
        made->plain_lengths && pieces ? fill(made, pieces, error) : SAMEBITS_ERROR_MEMORY;
    free(pieces);
    return status;
}

void sb_token_tree_free(sb_token_tree *tree) {
    if (!tree)
        return;
    free(tree->plain_lengths);
    free(tree->plain.items);
    free(tree->others.items);
    free(tree);
}
