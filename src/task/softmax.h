/* From a row of logits to probabilities, as docs/sampling.md defines. */
#ifndef SB_TASK_SOFTMAX_H
#define SB_TASK_SOFTMAX_H

#include "num/maths.h"

typedef struct sb_softmax {
    float top;
    double log_total;
} sb_softmax;

/* No value may be a NaN. */
float sb_largest(const float *values, uint32_t count);

/* How many times the probability halves on the way from the top logit to this one. */
static inline float sb_halvings(float top, float logit) {
    return sb_at_most((top - logit) * SB_LOG2_E, 0x1p60f);
}

sb_softmax sb_softmax_of(const float *logits, uint32_t vocabulary);

static inline double sb_log_softmax(sb_softmax softmax, float logit) {
    return ((double)logit - (double)softmax.top) - softmax.log_total;
}

#endif
