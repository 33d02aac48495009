#include "task/softmax.h"

#include "base/sizes.h"
#include "num/precise.h"
#include "task/widest.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define RUN 64U

/* Compilers vectorize a float maximum only under flags that would change other bits. */
typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));

static quad larger(quad a, quad b) {
#if defined(__x86_64__)
    return _mm_max_ps(a, b);
#elif defined(__aarch64__)
    return vmaxq_f32(a, b);
#else
    return (quad){SB_MAX(a[0], b[0]), SB_MAX(a[1], b[1]), SB_MAX(a[2], b[2]), SB_MAX(a[3], b[3])};
#endif
}

float sb_largest(const float *values, uint32_t count) {
    quad lanes = {values[0], values[0], values[0], values[0]};
    uint32_t i = 0;
    for (; i + 16 <= count; i += 16) {
        const quad *quads = (const quad *)(values + i);
        lanes = larger(lanes, larger(larger(quads[0], quads[1]), larger(quads[2], quads[3])));
    }
    float largest = sb_at_least(sb_at_least(lanes[0], lanes[1]), sb_at_least(lanes[2], lanes[3]));
    for (; i < count; i++)
        largest = sb_at_least(values[i], largest);
    return largest;
}

/* The terms of a run are made apart from their sum, whose order is fixed, so that they can be vectors. */
SB_LOOP double total_of(const float *logits, uint32_t count, float top) {
    double total = 0;
    for (size_t first = 0; first < count; first += RUN) {
        const size_t run = SB_MIN(RUN, count - first);
        float terms[RUN];
        for (size_t i = 0; i < run; i++)
            terms[i] = sb_exp2(-sb_at_most(sb_halvings(top, logits[first + i]), 100));
        for (size_t i = 0; i < run; i++)
            total += terms[i];
    }
    return total;
}

SB_DEFINE_WIDEST(double, fastest_total, total_of, (const float *logits, uint32_t count, float top),
                 (logits, count, top))

sb_softmax sb_softmax_of(const float *logits, uint32_t vocabulary) {
    const float top = sb_largest(logits, vocabulary);
    return (sb_softmax){top, sb_precise_log2(fastest_total(logits, vocabulary, top)) * SB_LN_2};
}
