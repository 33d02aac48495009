#include "task/sampler.h"

#include "base/memory.h"
#include "base/mix.h"
#include "base/sizes.h"
#include "num/maths.h"
#include "num/precise.h"

#include <float.h>
#include <stdlib.h>

#define MASS_BITS 31
#define MASS_STEPS 1024 /* to each halving */
#define DEFAULT_REPEAT_WINDOW 64

typedef struct candidate {
    float logit;
    uint32_t token;
    uint32_t weight;
} candidate;

struct sb_sampler {
    uint32_t vocabulary;
    float *penalized;
    candidate *candidates;
    uint32_t masses[MASS_STEPS];
};

static sb_status check_range(const char *name, float value, float low, float high, sb_error *error) {
    if (value >= low && value <= high)
        return SAMEBITS_OK;
    return SB_FAIL(error, ARGUMENT, "%s is %g; use a value from %g to %g", name, value, low, high);
}

sb_status sb_sampling_read(const samebits_request *request, sb_sampling *sampling, sb_error *error) {
    *sampling = (sb_sampling){
        .seed = request->seed,
        .temperature = request->temperature,
        .top_k = request->top_k,
        .top_p = request->top_p == 0 ? 1 : request->top_p,
        .min_p = request->min_p,
        .repeat_penalty = request->repeat_penalty == 0 ? 1 : request->repeat_penalty,
        .repeat_window = request->repeat_window ? request->repeat_window : DEFAULT_REPEAT_WINDOW,
    };
    SB_TRY(check_range("the temperature", sampling->temperature, 0, 1000, error));
    SB_TRY(check_range("top-p", sampling->top_p, 0, 1, error));
    SB_TRY(check_range("min-p", sampling->min_p, 0, 1, error));
    return check_range("the repeat penalty", sampling->repeat_penalty, 0.001f, 1000, error);
}

sb_sampler *sb_sampler_create(uint32_t vocabulary, sb_error *error) {
    sb_sampler *sampler = sb_allocate(1, sizeof *sampler, error);
    if (!sampler)
        return NULL;
    sampler->vocabulary = vocabulary;
    sampler->penalized = sb_allocate(vocabulary, sizeof *sampler->penalized, error);
    sampler->candidates = sb_allocate(vocabulary, sizeof *sampler->candidates, error);
    if (!sampler->penalized || !sampler->candidates) {
        sb_sampler_free(sampler);
        return NULL;
    }
    for (int step = 0; step < MASS_STEPS; step++)
        sampler->masses[step] = (uint32_t)sb_exp2(MASS_BITS - (float)step * (1.0f / MASS_STEPS));
    return sampler;
}

void sb_sampler_free(sb_sampler *sampler) {
    if (!sampler)
        return;
    free(sampler->penalized);
    free(sampler->candidates);
    free(sampler);
}

static const float *penalize(sb_sampler *sampler, const sb_sampling *sampling, const float *logits,
                             const int32_t *history, uint32_t length) {
    if (sampling->repeat_penalty == 1)
        return logits;
    memcpy(sampler->penalized, logits, sampler->vocabulary * sizeof *logits);
    const float inverse = sb_reciprocal(sampling->repeat_penalty);
    for (uint32_t i = length - SB_MIN(length, sampling->repeat_window); i < length; i++) {
        const float logit = logits[history[i]];
        const float changed = logit * (logit > 0 ? inverse : sampling->repeat_penalty);
        sampler->penalized[history[i]] = sb_at_most(sb_at_least(changed, -FLT_MAX), FLT_MAX);
    }
    return sampler->penalized;
}

static bool outranks(candidate a, candidate b) {
    return (a.logit > b.logit) | ((a.logit == b.logit) & (a.token < b.token));
}

/* Moves to the front the fewest best candidates whose weights reach `needed`, the worst of them last, and
 * returns their number. A quickselect: the pivots affect only the order of those kept. */
static uint32_t keep_best(candidate *items, uint32_t count, uint64_t needed) {
    uint32_t low = 0;
    uint32_t high = count;
    for (uint64_t round = 0; high - low > 1; round++) {
        const candidate pivot = items[low + sb_mix(0, round) % (high - low)];
        uint32_t split = low;
        uint64_t ahead = 0;
        for (uint32_t i = low; i < high; i++) {
            const candidate item = items[i];
            const uint32_t moves = outranks(item, pivot);
            items[i] = items[split];
            items[split] = item;
            split += moves;
            ahead += (uint64_t)moves * item.weight;
        }
        if (ahead >= needed) {
            high = split;
        } else {
            needed -= ahead;
            low = split;
        }
    }
    return high;
}

/* Trims the list whenever it has doubled, which raises the bar that later logits must pass. */
static uint32_t collect_top_k(sb_sampler *sampler, const float *logits, uint32_t top_k) {
    candidate *items = sampler->candidates;
    const uint32_t vocabulary = sampler->vocabulary;
    const uint32_t wanted = top_k ? SB_MIN(top_k, vocabulary) : vocabulary;
    float bar = -SB_INFINITY;
    uint32_t count = 0;
    for (uint32_t token = 0; token < vocabulary; token++) {
        if (logits[token] <= bar)
            continue;
        items[count++] = (candidate){logits[token], token, 1};
        if (count / 2 == wanted) {
            count = keep_best(items, count, wanted);
            bar = items[count - 1].logit;
        }
    }
    return count > wanted ? keep_best(items, count, wanted) : count;
}

static candidate best_of(const candidate *items, uint32_t count) {
    candidate best = items[0];
    for (uint32_t i = 1; i < count; i++)
        if (items[i].logit >= best.logit && outranks(items[i], best))
            best = items[i];
    return best;
}

/* How many times the probability halves on the way from the top logit to this one. */
static float halvings(float top, float logit) {
    return sb_at_most((top - logit) * SB_LOG2_E, 0x1p60f);
}

static uint32_t mass_of(const sb_sampler *sampler, float top, float logit) {
    const uint32_t steps = (uint32_t)(sb_at_most(halvings(top, logit), MASS_BITS + 1) * MASS_STEPS);
    return (uint32_t)((uint64_t)sampler->masses[steps % MASS_STEPS] >> (steps / MASS_STEPS));
}

static uint64_t share_of(uint64_t total, float fraction) {
    return (uint64_t)ceil((double)total * (double)fraction);
}

/* Both filters keep a run of the best candidates, so the cheaper one can go first. It also drops those so
 * light that all of them together fit in what top-p leaves out, which shortens the selection. */
static uint32_t apply_top_p_and_min_p(sb_sampler *sampler, const sb_sampling *sampling, uint32_t count,
                                      float top) {
    candidate *items = sampler->candidates;
    uint64_t total = 0;
    for (uint32_t i = 0; i < count; i++) {
        items[i].weight = mass_of(sampler, top, items[i].logit);
        total += items[i].weight;
    }
    const uint64_t needed = share_of(total, sampling->top_p);
    const uint64_t min_p_mass = share_of(sampler->masses[0], sampling->min_p);
    const uint64_t least = SB_MAX(min_p_mass, (total - needed) / SB_MAX(count, 1));
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        const candidate item = items[i];
        items[kept] = item;
        kept += item.weight >= least;
    }
    return sampling->top_p < 1 ? keep_best(items, kept, needed) : kept;
}

/* Gumbel noise in units of log2. */
static double noise_of(uint64_t random) {
    const double uniform = ((double)(random >> 12) + 0.5) * 0x1p-52;
    return -sb_precise_log2(-sb_precise_log2(uniform));
}

/* Exceeds the noise by over 0.5, since -log2(u) > 1.44 (1 - u). It spares nearly all the logarithms. */
static double noise_bound(uint64_t random) {
    return __builtin_clzll(~random | 0x800U) + 1;
}

static int32_t draw(const candidate *items, uint32_t count, candidate top, float temperature, uint64_t key) {
    const double sharpness = sb_reciprocal(sb_at_least(temperature, 0x1p-30f));
    uint32_t winner = top.token;
    double best = noise_of(sb_mix(key, winner));
    for (uint32_t i = 0; i < count; i++) {
        const double handicap = (double)halvings(top.logit, items[i].logit) * sharpness;
        const uint64_t random = sb_mix(key, items[i].token);
        if (noise_bound(random) - handicap < best)
            continue;
        const double score = noise_of(random) - handicap;
        if (score > best || (score == best && items[i].token < winner)) {
            best = score;
            winner = items[i].token;
        }
    }
    return (int32_t)winner;
}

int32_t sb_sample(sb_sampler *sampler, const sb_sampling *sampling, const float *logits,
                  const int32_t *history, uint32_t length) {
    logits = penalize(sampler, sampling, logits, history, length);
    uint32_t count = collect_top_k(sampler, logits, sampling->temperature == 0 ? 1 : sampling->top_k);
    const candidate top = best_of(sampler->candidates, count);
    if (sampling->top_p < 1 || sampling->min_p > 0)
        count = apply_top_p_and_min_p(sampler, sampling, count, top.logit);
    const uint64_t key = sb_mix(sb_mix(sampling->seed, 0), length);
    return draw(sampler->candidates, count, top, sampling->temperature, key);
}

double sb_log_probability(const float *logits, uint32_t vocabulary, uint32_t token) {
    float top = logits[0];
    for (uint32_t i = 1; i < vocabulary; i++)
        top = sb_at_least(logits[i], top);
    double total = 0;
    for (uint32_t i = 0; i < vocabulary; i++)
        total += sb_exp2(-sb_at_most(halvings(top, logits[i]), 100));
    return ((double)logits[token] - (double)top) - sb_precise_log2(total) * SB_LN_2;
}
