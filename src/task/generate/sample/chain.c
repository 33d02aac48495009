#include "task/generate/sample/chain.h"

#include "base/memory.h"
#include "base/sizes.h"

#include <stdlib.h>

sb_status sb_check_tokens(const int32_t *tokens, size_t count, uint32_t vocabulary, const char *where,
                          sb_error *error) {
    if (count && !tokens)
        return SB_FAIL(error, ARGUMENT, "the %s must not be NULL when its count is %zu", where, count);
    for (size_t i = 0; i < count; i++)
        if ((uint32_t)tokens[i] >= vocabulary)
            return SB_FAIL(error, ARGUMENT, "unknown token id %d at index %zu of the %s; use ids 0 to %u",
                           tokens[i], i, where, vocabulary - 1);
    return SAMEBITS_OK;
}

static sb_status copy_tokens(const int32_t *tokens, size_t count, int32_t **copy, sb_error *error) {
    *copy = sb_allocate(count, sizeof **copy, error);
    for (size_t i = 0; *copy && i < count; i++)
        (*copy)[i] = tokens[i];
    return *copy ? SAMEBITS_OK : SAMEBITS_ERROR_MEMORY;
}

sb_status sb_sampler_chain_open(sb_sampler_chain *chain, const samebits_request *request, uint32_t vocabulary,
                                sb_error *error) {
    chain->vocabulary = vocabulary;
    SB_TRY(sb_check_tokens(request->stop_tokens, request->stop_count, vocabulary, "stop list", error));
    SB_TRY(sb_sampling_read(request, vocabulary, &chain->sampling, error));
    SB_TRY(
        sb_check_tokens(request->allowed_tokens, request->allowed_count, vocabulary, "allowed list", error));
    SB_TRY(copy_tokens(request->stop_tokens, request->stop_count, &chain->stop_tokens, error));
    SB_TRY(copy_tokens(request->allowed_tokens, request->allowed_count, &chain->allowed_tokens, error));
    chain->stop_count = request->stop_count;
    chain->allowed_count = request->allowed_count;
    chain->min_new_tokens = (uint32_t)SB_MIN(request->min_new_tokens, INT32_MAX);
    if (!request->grammar)
        return SAMEBITS_OK;
    if (request->grammar->tokens->count > vocabulary)
        return SB_FAIL(error, ARGUMENT,
                       "the grammar's tokenizer has %u tokens, but the model only %u; use the model's own",
                       request->grammar->tokens->count, vocabulary);
    chain->has_more = true;
    return sb_matcher_open(&chain->matcher, request->grammar, error);
}

void sb_sampler_chain_close(sb_sampler_chain *chain) {
    sb_sampling_free(&chain->sampling);
    free(chain->stop_tokens);
    free(chain->allowed_tokens);
    sb_matcher_close(&chain->matcher);
}

static bool is_stop(const sb_sampler_chain *chain, int32_t token) {
    for (size_t i = 0; i < chain->stop_count; i++)
        if (token == chain->stop_tokens[i])
            return true;
    return false;
}

static int32_t sample_freely(const sb_sampler_chain *chain, sb_sampler *sampler, const float *logits,
                             int32_t best, const int32_t *history, uint32_t length) {
    if (best >= 0 && sb_sampling_is_greedy(&chain->sampling))
        return best;
    return sb_sample(sampler, &chain->sampling, logits, history, length);
}

/* Clears the flags of the tokens that the request does not list. */
static void keep_listed(const sb_sampler_chain *chain, uint8_t *allowed) {
    for (size_t i = 0; i < chain->allowed_count; i++)
        allowed[chain->allowed_tokens[i]] = allowed[chain->allowed_tokens[i]] ? 2 : 0;
    for (uint32_t token = 0; chain->allowed_count && token < chain->vocabulary; token++)
        allowed[token] = allowed[token] == 2;
}

/* Clears the flags of the stop tokens, if that leaves any. */
static void put_off_stops(const sb_sampler_chain *chain, uint8_t *allowed) {
    bool has_other = false;
    for (uint32_t token = 0; !has_other && token < chain->vocabulary; token++)
        has_other = allowed[token] && !is_stop(chain, (int32_t)token);
    for (size_t i = 0; has_other && i < chain->stop_count; i++)
        allowed[chain->stop_tokens[i]] = 0;
}

static bool is_complete(const sb_sampler_chain *chain) {
    return !chain->matcher.grammar || sb_matcher_is_complete(&chain->matcher);
}

/* If the likeliest token is allowed, it is also the likeliest allowed one, and no mask is needed. */
static bool may_skip_mask(const sb_sampler_chain *chain) {
    return !chain->allowed_count && sb_sampling_takes_first(&chain->sampling);
}

/* Only a mask that is optional can give false. */
static bool make_mask(sb_sampler_chain *chain, bool is_optional, uint8_t *allowed) {
    sb_matcher *matcher = &chain->matcher;
    const bool complete = is_complete(chain);
    memset(allowed, !matcher->grammar, chain->vocabulary);
    if (matcher->grammar && !is_optional)
        sb_matcher_mask(matcher, allowed);
    else if (matcher->grammar && !sb_matcher_try_mask(matcher, allowed))
        return false;
    for (size_t i = 0; i < chain->stop_count; i++)
        allowed[chain->stop_tokens[i]] = complete;
    keep_listed(chain, allowed);
    if (chain->chosen_count < chain->min_new_tokens)
        put_off_stops(chain, allowed);
    return true;
}

bool sb_mask_ahead(sb_sampler_chain *chain, uint8_t *allowed) {
    chain->waits_to_mask = !make_mask(chain, may_skip_mask(chain), allowed);
    return !chain->waits_to_mask;
}

static int32_t sample_with_mask(sb_sampler_chain *chain, sb_sampler *sampler, const float *logits,
                                int32_t best, const int32_t *history, uint32_t length) {
    sb_matcher *matcher = &chain->matcher;
    if (may_skip_mask(chain)) {
        const int32_t first = sample_freely(chain, sampler, logits, best, history, length);
        if (is_stop(chain, first) ? is_complete(chain) && chain->chosen_count >= chain->min_new_tokens
                                  : !matcher->grammar || sb_matcher_allows(matcher, first))
            return first;
    }
    uint8_t *allowed = sb_sampler_mask(sampler);
    make_mask(chain, false, allowed);
    return sb_sample_among(sampler, &chain->sampling, logits, history, length, allowed);
}

sb_status sb_choose(sb_sampler_chain *chain, sb_sampler *sampler, const float *logits, int32_t best,
                    const int32_t *history, uint32_t length, sb_choice *choice, sb_error *error) {
    sb_matcher *matcher = &chain->matcher;
    const int32_t token = !logits ? best
                          : sb_sampler_chain_masks(chain)
                              ? sample_with_mask(chain, sampler, logits, best, history, length)
                              : sample_freely(chain, sampler, logits, best, history, length);
    chain->chosen_count++;
    *choice = (sb_choice){token, is_stop(chain, token) ? SAMEBITS_FINISH_STOP : SAMEBITS_UNFINISHED};
    if (!matcher->grammar)
        return SAMEBITS_OK;
    const bool fits = choice->finish || sb_matcher_advance(matcher, token);
    chain->has_more =
        !fits || !(choice->finish || (sb_matcher_is_complete(matcher) && sb_matcher_is_at_end(matcher)));
    if (!chain->has_more && !chain->stop_count)
        choice->finish = SAMEBITS_FINISH_GRAMMAR;
    SB_TRY(sb_matcher_check(matcher, error));
    if (!fits)
        return SB_FAIL(error, UNSUPPORTED, "no %s continues the grammar at position %u; loosen the grammar",
                       chain->allowed_count ? "allowed token" : "token of this model", length);
    return SAMEBITS_OK;
}
