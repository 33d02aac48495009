/* A sampler chain decides a request's next token, from its sampling, its stop tokens and its place in its
 * grammar. */
#ifndef SB_TASK_GENERATE_SAMPLE_CHAIN_H
#define SB_TASK_GENERATE_SAMPLE_CHAIN_H

#include "runtime/sample/sampler.h"
#include "text/grammar/matcher.h"

typedef struct sb_sampler_chain {
    uint32_t vocabulary;
    sb_sampling sampling;
    int32_t *stop_tokens;
    size_t stop_count;
    int32_t *allowed_tokens; /* all are allowed if there are none */
    size_t allowed_count;
    uint32_t min_new_tokens, chosen_count;
    sb_matcher matcher; /* its grammar is NULL if there is none */
    bool waits_to_mask; /* its masks are slow and seldom needed, so none is made ahead */
    bool has_more;      /* the grammar's output has not ended */
} sb_sampler_chain;

/* Whether the chain rules tokens out. */
static inline bool sb_sampler_chain_masks(const sb_sampler_chain *chain) {
    return chain->matcher.grammar || chain->allowed_count || chain->chosen_count < chain->min_new_tokens;
}

typedef struct sb_choice {
    int32_t token;
    samebits_finish finish; /* what the token itself brings about */
} sb_choice;

/* `where` is what the message calls the list. */
sb_status sb_check_tokens(const int32_t *tokens, size_t count, uint32_t vocabulary, const char *where,
                          sb_error *error);

/* The chain starts zeroed, and must be closed even after a failure. */
sb_status sb_sampler_chain_open(sb_sampler_chain *chain, const samebits_request *request, uint32_t vocabulary,
                                sb_error *error);
void sb_sampler_chain_close(sb_sampler_chain *chain);

/* Writes a flag for each token that may come next, before the logits are known. It gives false instead if the
 * mask is better made once it is known to be needed. */
bool sb_mask_ahead(sb_sampler_chain *chain, uint8_t *allowed);

/* Call it once for each position, in order. `best` is the first largest logit's token, or -1 if unknown. If
 * `logits` is NULL, `best` is what the device drew, under the mask that was made ahead. */
sb_status sb_choose(sb_sampler_chain *chain, sb_sampler *sampler, const float *logits, int32_t best,
                    const int32_t *history, uint32_t length, sb_choice *choice, sb_error *error);

#endif
