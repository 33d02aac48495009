/* Checks that a device which samples chooses the same tokens as the host's sampler. */
#include "base/sizes.h"
#include "check/case.h"
#include "runtime/sample/sampler.h"
#include "task/generate/sample/device_sampler.h"

#include <inttypes.h>
#include <stdio.h>

#define MOST_ROWS 128
#define HISTORY 24
#define BIASES 3

#define ANY(random, ...)                                                                                     \
    ((const float[]){__VA_ARGS__})[sb_random_below(random, SB_COUNT(((const float[]){__VA_ARGS__})))]

typedef struct request {
    sb_sampling sampling;
    samebits_logit_bias biases[BIASES];
    int32_t history[HISTORY];
    bool is_masked;
    int32_t expected;
} request;

typedef struct trial {
    sb_case check;
    sb_text_pass pass;
    sb_device_sampler device_sampler;
    sb_sampler *sampler;
    request requests[MOST_ROWS];
} trial;

/* Half of all tokens are the likeliest, so that changing their logits matters. */
static int32_t any_token(sb_random *random, uint32_t width, int32_t best) {
    return sb_random_below(random, 2) ? best : (int32_t)sb_random_below(random, width);
}

static void invent_adjustments(sb_random *random, uint32_t width, int32_t best, request *wanted) {
    sb_sampling *sampling = &wanted->sampling;
    sampling->repeat_penalty = ANY(random, 1, 1.1f, 0.001f, 1000);
    sampling->repeat_window = 1 + sb_random_below(random, 2 * HISTORY);
    sampling->presence_penalty = ANY(random, 0, 0.5f, -100);
    sampling->frequency_penalty = ANY(random, 0, 0.3f, 100);
    sampling->prompt_length = sb_random_below(random, HISTORY + 1);
    for (uint32_t i = 0; i < HISTORY; i++)
        wanted->history[i] = any_token(random, width, best);
    sampling->biases = wanted->biases;
    sampling->bias_count = sb_random_below(random, SB_MIN(width, BIASES) + 1);
    const uint32_t first = (uint32_t)any_token(random, width, best);
    for (uint32_t i = 0; i < sampling->bias_count; i++)
        wanted->biases[i] =
            (samebits_logit_bias){(int32_t)((first + i) % width), ANY(random, -1000, -1, 5, 1000)};
}

/* A high temperature makes the last token that a filter keeps as likely as the first. */
static void invent_request(sb_random *random, uint32_t width, int32_t best, request *wanted) {
    sb_sampling *sampling = &wanted->sampling;
    *sampling = (sb_sampling){.seed = sb_random_next(random), .repeat_penalty = 1};
    sampling->temperature = ANY(random, 0, 1e-20f, 0.1f, 0.8f, 1, 1, 2, 1000, 1000, 1000);
    sampling->top_k = (uint32_t)ANY(random, 0, 0, 0, 0, 1, 2, 3, 40, 2000, (float)width - 1, (float)width);
    sampling->top_p = ANY(random, 1, 1, 1, 1e-30f, 3 / ((float)width + 3), 0.5f, 0.5f, 0.95f, 0x1.fffffep-1f);
    sampling->min_p = ANY(random, 0, 0, 0, 0, 1e-30f, 0.05f, 0.5f, 1);
    if (sb_random_below(random, 3) == 0)
        invent_adjustments(random, width, best, wanted);
}

/* Gives NULL for most draws. A mask allows none, a few, about half or nearly all of the tokens. */
static const uint8_t *invent_mask(trial *self) {
    sb_random *random = &self->check.random;
    const uint32_t width = self->device_sampler.vocabulary;
    if (sb_random_below(random, 3))
        return NULL;
    const uint32_t share = (uint32_t)ANY(random, 0, 1, 5, (float)width / 2, (float)width - 1);
    uint8_t *allowed = sb_sampler_mask(self->sampler);
    for (uint32_t token = 0; token < width; token++)
        allowed[token] = sb_random_below(random, width) < share;
    sb_device_sampler_set_mask(&self->device_sampler, sb_device_sampler_add_mask(&self->device_sampler),
                               allowed);
    return allowed;
}

static sb_status run_and_read(trial *self, sb_id buffer, sb_row_view *rows) {
    sb_case *check = &self->check;
    SB_TRY(sb_runner_run(&check->runner, 0, SB_LAST_OP, &check->error));
    SB_TRY(sb_device_sampler_draw(&self->device_sampler, &check->runner, &self->pass, &check->error));
    return sb_runner_view(&check->runner, buffer, check->runner.step.rows, rows, &check->error);
}

/* Leaves the first row to its argmax, and asks for the others backwards. */
static sb_status ask_for_tokens(trial *self) {
    sb_case *check = &self->check;
    const sb_text_pass pass = self->pass;
    sb_row_view rows;
    SB_TRY(run_and_read(self, pass.best_tokens, &rows));
    for (size_t row = 0; row < check->runner.step.rows; row++)
        self->requests[row].expected = sb_view_token(rows, row);
    SB_TRY(run_and_read(self, pass.logits, &rows));
    for (uint32_t row = check->runner.step.rows - 1; row > 0; row--) {
        request *wanted = &self->requests[row];
        const float *logits = sb_view_row(rows, row);
        invent_request(&check->random, self->device_sampler.vocabulary, SB_MAX(wanted->expected, 0), wanted);
        sb_device_sampler_add(&self->device_sampler, &wanted->sampling, wanted->history, HISTORY, row);
        const uint8_t *allowed = invent_mask(self);
        wanted->is_masked = allowed;
        if (wanted->expected < 0)
            continue;
        const int32_t token =
            sb_sample_among(self->sampler, &wanted->sampling, logits, wanted->history, HISTORY, allowed);
        wanted->expected = token < 0 ? SB_NONE_ALLOWED : token;
    }
    return SAMEBITS_OK;
}

static sb_status compare_tokens(trial *self) {
    sb_case *check = &self->check;
    sb_row_view rows;
    SB_TRY(sb_case_prepare(check));
    SB_TRY(ask_for_tokens(self));
    SB_TRY(run_and_read(self, self->pass.best_tokens, &rows));
    for (uint32_t row = 0; row < check->runner.step.rows && !check->difference[0]; row++) {
        const int32_t token = sb_view_token(rows, row);
        const sb_sampling *sampling = &self->requests[row].sampling;
        if (token != self->requests[row].expected)
            snprintf(check->difference, sizeof check->difference,
                     "row %u (seed %" PRIu64
                     ", temperature %g, top-k %u, top-p %.9g, min-p %g%s%s): the host chose "
                     "%d, and %s %d",
                     row, sampling->seed, (double)sampling->temperature, sampling->top_k,
                     (double)sampling->top_p, (double)sampling->min_p, sampling->biases ? ", adjusted" : "",
                     self->requests[row].is_masked ? ", masked" : "", self->requests[row].expected,
                     samebits_device_kind(check->checker->device), token);
    }
    return SAMEBITS_OK;
}

static sb_status run_trial(trial *self, uint32_t rows, uint32_t width, sb_row_kind kind) {
    sb_case *check = &self->check;
    const sb_id logits = sb_case_rows(check, width, kind);
    const sb_id tokens = sb_keep(&check->builder, sb_argmax(&check->builder, logits));
    self->pass = (sb_text_pass){0, 1, logits, .best_tokens = tokens};
    SB_TRY(sb_device_sampler_open(&self->device_sampler, &check->builder, logits, rows));
    self->sampler = sb_sampler_create(width, &check->error);
    sb_case_add_rows(check, 0, 0, rows);
    return self->sampler ? compare_tokens(self) : SAMEBITS_ERROR_MEMORY;
}

static void check_rows(sb_checker *checker, uint32_t width, sb_row_kind kind, const char *name) {
    const uint32_t rows = width > 200000 ? 6 : (width > 5000 ? 24 : MOST_ROWS);
    trial self = {0};
    if (!checker->device->traits.samples ||
        !sb_case_begin(&self.check, checker, rows, 0, "draw width=%u %s", width, name))
        return;
    self.check.builder.status = run_trial(&self, rows, width, kind);
    sb_sampler_free(self.sampler);
    sb_device_sampler_close(&self.device_sampler);
    sb_case_end(&self.check);
}

void sb_check_draws(sb_checker *checker) {
    static const uint32_t widths[] = {1, 2, 7, 256, 513, 4099, 50257, 151936};
    for (size_t i = 0; i < SB_COUNT(widths); i++) {
        check_rows(checker, widths[i], SB_ROWS_NORMAL, "flat");
        check_rows(checker, widths[i], SB_ROWS_OUTLIERS, "peaked");
        check_rows(checker, widths[i], SB_ROWS_LAST, "at the ends");
        check_rows(checker, widths[i], SB_ROWS_TIES, "ties");
        check_rows(checker, widths[i], SB_ROWS_EXTREME, "extreme");
        check_rows(checker, widths[i], SB_ROWS_UNEVEN, "uneven");
        check_rows(checker, widths[i], SB_ROWS_OVERFLOW, "huge or non-finite");
    }
    check_rows(checker, 600001, SB_ROWS_OUTLIERS, "peaked");
    check_rows(checker, 600001, SB_ROWS_LAST, "at the ends");
}
