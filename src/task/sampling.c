#include "task/sampling.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "num/maths.h"

#include <float.h>
#include <stdlib.h>

#define DEFAULT_REPEAT_WINDOW 64

static sb_status check_range(const char *name, float value, float low, float high, sb_error *error) {
    if (value >= low && value <= high)
        return SAMEBITS_OK;
    return SB_FAIL(error, ARGUMENT, "%s is %g; use a value from %g to %g", name, value, low, high);
}

static int compare_biases(const void *a, const void *b) {
    const int32_t first = ((const samebits_logit_bias *)a)->token;
    const int32_t second = ((const samebits_logit_bias *)b)->token;
    return (first > second) - (first < second);
}

static sb_status read_biases(const samebits_request *request, uint32_t vocabulary, sb_sampling *sampling,
                             sb_error *error) {
    const size_t count = request->bias_count;
    if (!count)
        return SAMEBITS_OK;
    if (!request->biases)
        return SB_FAIL(error, ARGUMENT, "the logit biases must not be NULL when their count is %zu", count);
    samebits_logit_bias *biases = sampling->biases = sb_allocate(count, sizeof *biases, error);
    if (!biases)
        return SAMEBITS_ERROR_MEMORY;
    sampling->bias_count = count;
    memcpy(biases, request->biases, count * sizeof *biases);
    qsort(biases, count, sizeof *biases, compare_biases);
    for (size_t i = 0; i < count; i++) {
        if ((uint32_t)biases[i].token >= vocabulary)
            return SB_FAIL(error, ARGUMENT, "a logit bias names the unknown token id %d; use ids 0 to %u",
                           biases[i].token, vocabulary - 1);
        if (i && biases[i].token == biases[i - 1].token)
            return SB_FAIL(error, ARGUMENT, "token %d has two logit biases; give it one", biases[i].token);
        SB_TRY(check_range("a logit bias", biases[i].bias, -1000, 1000, error));
    }
    return SAMEBITS_OK;
}

sb_status sb_sampling_read(const samebits_request *request, uint32_t vocabulary, sb_sampling *sampling,
                           sb_error *error) {
    *sampling = (sb_sampling){
        .seed = request->seed,
        .temperature = request->temperature,
        .top_k = request->top_k,
        .top_p = request->top_p == 0 ? 1 : request->top_p,
        .min_p = request->min_p,
        .repeat_penalty = request->repeat_penalty == 0 ? 1 : request->repeat_penalty,
        .repeat_window = request->repeat_window ? request->repeat_window : DEFAULT_REPEAT_WINDOW,
        .presence_penalty = request->presence_penalty,
        .frequency_penalty = request->frequency_penalty,
        .prompt_length = (uint32_t)request->token_count,
    };
    SB_TRY(check_range("the temperature", sampling->temperature, 0, 1000, error));
    SB_TRY(check_range("top-p", sampling->top_p, 0, 1, error));
    SB_TRY(check_range("min-p", sampling->min_p, 0, 1, error));
    SB_TRY(check_range("the repeat penalty", sampling->repeat_penalty, 0.001f, 1000, error));
    SB_TRY(check_range("the presence penalty", sampling->presence_penalty, -100, 100, error));
    SB_TRY(check_range("the frequency penalty", sampling->frequency_penalty, -100, 100, error));
    return read_biases(request, vocabulary, sampling, error);
}

void sb_sampling_free(sb_sampling *sampling) {
    free(sampling->biases);
}

static void penalize_recent(const sb_sampling *sampling, const int32_t *history, uint32_t length,
                            const float *logits, float *adjusted) {
    const float inverse = sb_reciprocal(sampling->repeat_penalty);
    for (uint32_t i = length - SB_MIN(length, sampling->repeat_window); i < length; i++) {
        const float logit = logits[history[i]];
        const float changed = logit * (logit > 0 ? inverse : sampling->repeat_penalty);
        adjusted[history[i]] = sb_at_most(sb_at_least(changed, -FLT_MAX), FLT_MAX);
    }
}

static void penalize_generated(const sb_sampling *sampling, const int32_t *history, uint32_t length,
                               float *adjusted, uint32_t *counts) {
    for (uint32_t i = sampling->prompt_length; i < length; i++)
        counts[history[i]]++;
    for (uint32_t i = sampling->prompt_length; i < length; i++) {
        const int32_t token = history[i];
        if (counts[token])
            adjusted[token] -=
                (float)counts[token] * sampling->frequency_penalty + sampling->presence_penalty;
        counts[token] = 0;
    }
}

/* The ranges of the terms that are added are too small to carry a finite logit to infinity. */
void sb_sampling_adjust(const sb_sampling *sampling, const int32_t *history, uint32_t length,
                        const float *logits, float *adjusted, uint32_t *counts) {
    if (sampling->repeat_penalty != 1)
        penalize_recent(sampling, history, length, logits, adjusted);
    if (sampling->presence_penalty != 0 || sampling->frequency_penalty != 0)
        penalize_generated(sampling, history, length, adjusted, counts);
    for (size_t i = 0; i < sampling->bias_count; i++)
        adjusted[sampling->biases[i].token] += sampling->biases[i].bias;
}
