/* Sampling, step by step as docs/reference/sampling.md has it. */
#include "backend/scalar/ops.h"
#include "base/memory.h"

#include <stdlib.h>

typedef struct ranked {
    float logit;
    uint32_t token;
    uint32_t mass;
} ranked;

static int compare_ranks(const void *a, const void *b) {
    const ranked *first = a, *second = b;
    if (first->logit != second->logit)
        return first->logit > second->logit ? -1 : 1;
    return first->token < second->token ? -1 : 1;
}

/* Gives the leading tokens their masses, and returns how many of them top-k and top-p keep. */
static uint32_t keep_leading(const sb_draw *draw, ranked *tokens, uint32_t count) {
    if (draw->top_k && draw->top_k < count)
        count = draw->top_k;
    uint64_t total = 0, sum = 0;
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t step = sb_mass_step(tokens[0].logit, tokens[i].logit);
        tokens[i].mass = (uint32_t)((uint64_t)sb_first_mass(step % SB_MASS_STEPS) >> step / SB_MASS_STEPS);
        total += tokens[i].mass;
    }
    uint32_t kept = 0;
    while (sum < sb_mass_fraction(total, draw->top_p) && kept < count)
        sum += tokens[kept++].mass;
    return draw->top_p < 1 ? kept : count;
}

static uint32_t choose(const sb_draw *draw, ranked *tokens, uint32_t count) {
    qsort(tokens, count, sizeof *tokens, compare_ranks);
    const uint32_t kept = keep_leading(draw, tokens, count);
    uint32_t winner = 0;
    double best = -DBL_MAX;
    for (const ranked *each = tokens; each < tokens + kept; each++) {
        const double score =
            sb_gumbel_noise(sb_mix(draw->key, each->token)) - sb_handicap(draw, tokens[0].logit, each->logit);
        if (each->mass >= draw->least_mass && (score > best || (score == best && each->token < winner))) {
            best = score;
            winner = each->token;
        }
    }
    return winner;
}

/* Lists the tokens that the draw may choose, with their adjusted logits, and gives their number. */
static uint32_t list_tokens(const sb_draw *draw, const sb_adjustment *adjustments, const float *logits,
                            uint32_t width, ranked *tokens) {
    for (uint32_t token = 0; token < width; token++)
        tokens[token] = (ranked){logits[token], token, 0};
    for (uint32_t i = 0; i < draw->adjustment_count; i++) {
        const sb_adjustment adjustment = adjustments[draw->first_adjustment + i];
        tokens[adjustment.token].logit = sb_adjusted(adjustment, logits[adjustment.token]);
    }
    uint32_t count = 0;
    for (uint32_t token = 0; token < width; token++)
        if (!draw->has_mask || sb_mask_allows((const void *)(adjustments + sb_mask_place(draw)), token))
            tokens[count++] = tokens[token];
    return count;
}

sb_status sb_scalar_draw(void *executable, const sb_draws *draws, sb_error *error) {
    const uint32_t width = sb_buffer_of(((sb_scalar_executable *)executable)->program, draws->logits)->width;
    ranked *tokens = sb_allocate(width, sizeof *tokens, error);
    SB_TRY_MEMORY(tokens);
    for (const sb_draw *draw = draws->draws; draw < draws->draws + draws->count; draw++) {
        int32_t *result = (void *)sb_scalar_row(executable, draws->tokens, draw->row);
        const float *logits = sb_scalar_row(executable, draws->logits, draw->row);
        if (*result < 0)
            continue;
        const uint32_t count = list_tokens(draw, draws->adjustments, logits, width, tokens);
        *result = count ? (int32_t)choose(draw, tokens, count) : SB_NONE_ALLOWED;
    }
    free(tokens);
    return SAMEBITS_OK;
}
