/* Picks a token from a row of logits, exactly as docs/sampling.md defines. */
#ifndef SB_TASK_SAMPLER_H
#define SB_TASK_SAMPLER_H

#include "base/error.h"

typedef struct sb_sampling {
    uint64_t seed;
    float temperature;
    uint32_t top_k;
    float top_p;
    float min_p;
    float repeat_penalty;
    uint32_t repeat_window;
} sb_sampling;

/* Checks the request's sampling fields, and turns its zeros into defaults. */
sb_status sb_sampling_read(const samebits_request *request, sb_sampling *sampling, sb_error *error);

/* Whether the choice is simply the first largest logit. */
static inline bool sb_sampling_is_greedy(const sb_sampling *sampling) {
    return sampling->repeat_penalty == 1 && (sampling->temperature == 0 || sampling->top_k == 1);
}

/* Scratch memory: nothing in it carries over from one choice to the next. */
typedef struct sb_sampler sb_sampler;

sb_sampler *sb_sampler_create(uint32_t vocabulary, sb_error *error);
void sb_sampler_free(sb_sampler *sampler);

/* The token that follows the `length` tokens of `history`. The logits must be finite. */
int32_t sb_sample(sb_sampler *sampler, const sb_sampling *sampling, const float *logits,
                  const int32_t *history, uint32_t length);

double sb_log_probability(const float *logits, uint32_t vocabulary, uint32_t token);

#endif
