#include "runtime/sample/sampling.h"

#include "base/memory.h"
#include "base/sizes.h"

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
    return SB_COMPARE(first, second);
}

static sb_status read_biases(const samebits_request *request, uint32_t vocabulary, sb_sampling *sampling,
                             sb_error *error) {
    const size_t count = request->bias_count;
    if (!count)
        return SAMEBITS_OK;
    if (!request->biases)
        return SB_FAIL(error, ARGUMENT, "the logit biases must not be NULL when their count is %zu", count);
    samebits_logit_bias *biases = sampling->biases = sb_allocate(count, sizeof *biases, error);
    SB_TRY_MEMORY(biases);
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

sb_draw sb_sampling_draw(const sb_sampling *sampling, uint32_t length) {
    return (sb_draw){.key = sb_mix(sb_mix(sampling->seed, 0), length),
                     .top_k = sb_sampling_takes_first(sampling) ? 1 : sampling->top_k,
                     .top_p = sampling->top_p,
                     .least_mass = (uint32_t)sb_mass_fraction(sb_first_mass(0), sampling->min_p),
                     .sharpness = sb_reciprocal(sb_at_least(sampling->temperature, 0x1p-30f))};
}

/* ---- Penalties and biases ---- */

/* How many of the last tokens each kind of penalty looks at. */
static uint32_t recent_tokens(const sb_sampling *sampling, uint32_t length) {
    return sampling->repeat_penalty != 1 ? SB_MIN(length, sampling->repeat_window) : 0;
}

static uint32_t counted_tokens(const sb_sampling *sampling, uint32_t length) {
    const bool counts = sampling->presence_penalty != 0 || sampling->frequency_penalty != 0;
    return counts ? length - SB_MIN(length, sampling->prompt_length) : 0;
}

uint64_t sb_sampling_most_adjustments(const sb_sampling *sampling, uint32_t length) {
    return SB_MAX(recent_tokens(sampling, length), counted_tokens(sampling, length)) +
           (uint64_t)sampling->bias_count;
}

static sb_adjustment *entry_of(int32_t token, uint32_t *slots, sb_adjustment *list, uint32_t *count) {
    if (!slots[token]) {
        list[*count] = (sb_adjustment){.token = (uint32_t)token, .repeat_penalty = 1};
        slots[token] = ++*count;
    }
    return &list[slots[token] - 1];
}

uint32_t sb_sampling_list_adjustments(const sb_sampling *sampling, const int32_t *history, uint32_t length,
                                      uint32_t *slots, sb_adjustment *list) {
    uint32_t count = 0;
    /* First the slots count the generated tokens, and then they hold places in the list, from 1. */
    for (uint32_t i = length - counted_tokens(sampling, length); i < length; i++)
        if (slots[history[i]]++ == 0)
            list[count++] = (sb_adjustment){.token = (uint32_t)history[i], .repeat_penalty = 1};
    for (uint32_t i = 0; i < count; i++) {
        list[i].penalty =
            (float)slots[list[i].token] * sampling->frequency_penalty + sampling->presence_penalty;
        slots[list[i].token] = i + 1;
    }
    for (uint32_t i = length - recent_tokens(sampling, length); i < length; i++)
        entry_of(history[i], slots, list, &count)->repeat_penalty = sampling->repeat_penalty;
    for (size_t i = 0; i < sampling->bias_count; i++)
        entry_of(sampling->biases[i].token, slots, list, &count)->bias = sampling->biases[i].bias;
    for (uint32_t i = 0; i < count; i++)
        slots[list[i].token] = 0;
    return count;
}
