/* A receipt's claims, as docs/reference/receipts.md defines them. receipt_json.c reads and writes them, and
 * receipt.c checks them. */
#ifndef SB_TASK_GENERATE_RECEIPT_H
#define SB_TASK_GENERATE_RECEIPT_H

#include "samebits/receipt.h"
#include "task/generate/session.h"

#include <jansson.h>

/* A receipt has the lowest version that can say what it claims. */
#define SB_RECEIPT_VERSION 6
#define SB_SHORT_HASH_DIGITS 8

typedef struct sb_receipt {
    uint32_t numerics;
    samebits_hash model;
    sb_rope_choice rope;
    bool narrow_cache;
    samebits_request request; /* its tokens are the prompt, and the output follows them in memory */
    size_t output_count;
    const char *token_hashes; /* the first digits of each output token's digest */
    samebits_hash logits_hash;
    samebits_grammar_options grammar; /* its size is 0 if there is none */
    samebits_hash tower;              /* these two are set if the request has an image_count */
    const json_t *picture_hashes;
    sb_loras loras;                         /* those that it names, without their ranks */
    float lora_scales[SAMEBITS_MOST_LORAS]; /* for the request, once the model's adapters are known */
    json_t *document;                       /* the values that hold the texts */
} sb_receipt;

/* Writes the receipt of the first `count` generated tokens, for free(). The model must know its hashes. */
sb_status sb_receipt_write(const sb_sequence *sequence, size_t count, char **text, sb_error *error);

/* Checks only the form. The receipt starts zeroed, and must be freed even after a failure. */
sb_status sb_receipt_read(sb_text text, sb_receipt *receipt, sb_error *error);
void sb_receipt_free(sb_receipt *receipt);

sb_status sb_receipt_check_origin(const sb_receipt *receipt, samebits_hash model, sb_error *error);

/* Checks the tower, and gives the request its pictures. The model must know its tower's hash if it has one.
 */
sb_status sb_receipt_find_pictures(sb_receipt *receipt, const sb_model *model,
                                   const samebits_verify_options *options, sb_error *error);

/* Gives the request the scales of the adapters that the receipt names, and 0 for the model's others. */
sb_status sb_receipt_find_loras(sb_receipt *receipt, const sb_model *model, sb_error *error);

/* Follows a receipt's output tokens, given the logits before each. Its chain is opened from the receipt's
 * request. */
typedef struct sb_receipt_follower {
    const sb_receipt *receipt;
    sb_sampler_chain chain;
    sb_sha256 digests;
    size_t matching;
} sb_receipt_follower;

/* Checks the next output token, which stands at `position`. */
sb_status sb_receipt_check_token(sb_receipt_follower *follower, sb_sampler *sampler, uint32_t position,
                                 const float *logits, sb_error *error);

/* Checks the hash over all logits, once the last token has matched. */
sb_status sb_receipt_check_end(sb_receipt_follower *follower, sb_error *error);

/* The request must have its grammar and its pictures by now. `matching` counts the output tokens that were
 * reproduced. */
sb_status sb_receipt_replay(const sb_receipt *receipt, sb_model *model,
                            const samebits_verify_options *options, size_t *matching, sb_error *error);

#endif
