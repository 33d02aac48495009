/* What a step asks of the back end, seen through one that counts reads and can fail. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "../fuzz/grammar_walk.h"
#include "samebits/receipt.h"
#include "task/generate/session.h"

#define OK(call) assert_int_equal(call, SAMEBITS_OK)

#define NEW_TOKENS 4

static samebits_file *file;
static samebits_device *device;
static samebits_model *model;
static samebits_session *session;
static const sb_backend *real;
static sb_backend watched;
static const samebits_request greedy;
static bool broken;
static uint32_t logits_rows_read;

static sb_status watched_read(void *executable, sb_id buffer, uint32_t rows, const void **data,
                              sb_error *error) {
    if (broken)
        return SB_FAIL(error, DEVICE, "the device fell over");
    logits_rows_read += buffer == sb_current_pass(session)->logits ? rows : 0;
    return real->read(executable, buffer, rows, data, error);
}

static sb_status watched_read_aside(void *executable, sb_id buffer, const void **data, sb_error *error) {
    return broken ? SB_FAIL(error, DEVICE, "the device fell over")
                  : real->read_aside(executable, buffer, data, error);
}

/* A request with this callback is sampled, scored and hashed on the host, within each step. */
static bool take_logits(void *context, size_t position, const float *logits) {
    (void)context, (void)position, (void)logits;
    return true;
}

static int set_up(void **state) {
    (void)state;
    const samebits_session_options options = {.size = sizeof options, .context = 64, .sequences = 4};
    OK(samebits_file_synthesize("tiny-llama", "q8_0", 1, &file, NULL));
    OK(samebits_device_open(
        &(samebits_device_options){.size = sizeof(samebits_device_options), .name = "scalar"}, &device,
        NULL));
    OK(samebits_model_load(file, device, &model, NULL));
    OK(samebits_session_create(model, &options, &session, NULL));
    real = device->backend;
    watched = *real;
    watched.read = watched_read;
    watched.read_aside = watched_read_aside;
    device->backend = &watched;
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    samebits_session_free(session);
    samebits_model_free(model);
    samebits_device_close(device);
    samebits_file_close(file);
    return 0;
}

static samebits_sequence *submit(samebits_request request) {
    const int32_t prompt[] = {5, 6, 7};
    request.size = sizeof request;
    request.tokens = prompt;
    request.token_count = SB_COUNT(prompt);
    request.max_new_tokens = NEW_TOKENS;
    samebits_sequence *sequence;
    OK(samebits_session_submit(session, &request, &sequence, NULL));
    return sequence;
}

static const int32_t *expect_all_tokens(samebits_sequence *sequence) {
    samebits_output output = {.size = sizeof output};
    while (samebits_session_busy(session))
        OK(samebits_session_step(session, NULL));
    OK(samebits_sequence_read(sequence, &output, NULL));
    assert_int_equal(output.token_count, NEW_TOKENS);
    return output.tokens;
}

/* The request for logits is neither the first nor the last of its steps. */
static void only_the_logits_that_the_host_needs_are_read(void **state) {
    (void)state;
    const samebits_request sampled = {.temperature = 2, .seed = 1, .top_p = 0.9f, .presence_penalty = 1};
    samebits_request with_logits = sampled;
    with_logits.on_logits = take_logits;
    with_logits.logits_from = 2;
    logits_rows_read = 0;
    samebits_sequence *sequences[] = {submit(greedy), submit(sampled), submit(with_logits), submit(sampled)};
    const int32_t *on_host = expect_all_tokens(sequences[2]);
    assert_int_equal(logits_rows_read, NEW_TOKENS);
    assert_memory_not_equal(expect_all_tokens(sequences[0]), on_host, NEW_TOKENS * sizeof *on_host);
    assert_memory_equal(expect_all_tokens(sequences[1]), on_host, NEW_TOKENS * sizeof *on_host);
    assert_memory_equal(expect_all_tokens(sequences[3]), on_host, NEW_TOKENS * sizeof *on_host);
}

static void the_host_samples_when_the_penalties_find_no_room(void **state) {
    (void)state;
    const samebits_request penalized = {.temperature = 2, .repeat_penalty = 2};
    const uint32_t room = session->device_sampler.most_adjustments;
    session->device_sampler.most_adjustments = 6; /* the longest history of one */
    logits_rows_read = 0;
    samebits_sequence *first = submit(penalized), *second = submit(penalized);
    assert_memory_equal(expect_all_tokens(first), expect_all_tokens(second), NEW_TOKENS * sizeof(int32_t));
    assert_in_range(logits_rows_read, 1, NEW_TOKENS);
    session->device_sampler.most_adjustments = room;
}

/* All that a caller learns of a sequence. */
typedef struct outcome {
    int32_t tokens[NEW_TOKENS];
    double scores[2 * (2 + NEW_TOKENS)];
    size_t token_count, score_count;
    samebits_finish finish;
    samebits_status status;
} outcome;

static void read_on(samebits_sequence *sequence, outcome *seen) {
    samebits_output output = {.size = sizeof output};
    seen->status = samebits_sequence_read(sequence, &output, NULL);
    seen->finish = output.finish;
    for (size_t i = 0; i < output.token_count; i++)
        seen->tokens[seen->token_count++] = output.tokens[i];
    for (size_t i = 0; i < output.score_count * output.score_width; i++)
        seen->scores[seen->score_count++] = output.scores[i].log_probability;
    if (output.score_width) /* each token so far has come with its score */
        assert_int_equal(seen->score_count,
                         output.score_width *
                             (sequence->scores.first == 1 ? output.computed : seen->token_count));
}

static void expect_same_receipts(const samebits_sequence *first, const samebits_sequence *second,
                                 size_t count) {
    char *texts[2];
    OK(samebits_sequence_receipt(first, count, &texts[0], NULL));
    OK(samebits_sequence_receipt(second, count, &texts[1], NULL));
    assert_string_equal(texts[0], texts[1]);
    samebits_free(texts[0]);
    samebits_free(texts[1]);
}

/* Returns how many rows of logits the steps read for the request, beside those of its twin on the host. */
static uint32_t expect_as_on_host(samebits_request request, outcome *seen) {
    samebits_request twin = request;
    twin.on_logits = take_logits;
    outcome expected = *seen = (outcome){0};
    samebits_sequence *reference = submit(twin);
    while (samebits_session_busy(session))
        OK(samebits_session_step(session, NULL));
    read_on(reference, &expected);
    logits_rows_read = 0;
    samebits_sequence *before = submit(greedy), *sequence = submit(request), *after = submit(greedy);
    while (samebits_session_busy(session)) {
        OK(samebits_session_step(session, NULL));
        read_on(sequence, seen);
        if (request.receipt)
            expect_same_receipts(sequence, reference, seen->token_count);
    }
    assert_memory_equal(seen, &expected, sizeof expected);
    samebits_sequence *all[] = {reference, before, sequence, after};
    for (size_t i = 0; i < SB_COUNT(all); i++)
        samebits_sequence_free(all[i]);
    return logits_rows_read;
}

static void no_step_waits_for_the_logits_of_scores_and_receipts(void **state) {
    (void)state;
    for (uint32_t choice = 1; choice < 16; choice++) {
        const samebits_request request = {.score_output = choice & 1,
                                          .score_prompt = (choice & 3) == 3,
                                          .receipt = (choice & 3) != 1,
                                          .alternatives = 1,
                                          .temperature = choice & 4 ? 2 : 0,
                                          .presence_penalty = choice & 8 ? -3 : 0};
        outcome seen;
        assert_int_equal(expect_as_on_host(request, &seen), 0);
        assert_int_equal(seen.token_count, NEW_TOKENS);
    }
}

static sb_grammar open_grammar(samebits_grammar_options options) {
    sb_grammar grammar = {0};
    OK(sb_grammar_open(&grammar, walk_tokens(), &options, NULL));
    return grammar;
}

static void the_device_samples_under_masks(void **state) {
    (void)state;
    sb_grammar grammar =
        open_grammar((samebits_grammar_options){.schema = "{\"type\":\"array\",\"minItems\":3}"});
    const int32_t listed[] = {'[', '1', ',', 514};
    const samebits_logit_bias eager = {514, 100};
    for (uint32_t choice = 0; choice < 16; choice++) {
        const samebits_request request = {.grammar = choice & 1 ? &grammar : NULL,
                                          .allowed_tokens = listed,
                                          .allowed_count = choice & 2 ? SB_COUNT(listed) : 0,
                                          .temperature = choice & 4 ? 2 : 0,
                                          .top_k = 40,
                                          .biases = &eager,
                                          .bias_count = choice & 8 ? 1 : 0,
                                          .stop_tokens = &eager.token,
                                          .stop_count = 1,
                                          .min_new_tokens = 2,
                                          .score_output = true};
        outcome seen;
        assert_int_equal(expect_as_on_host(request, &seen), 0);
        assert_in_range(seen.token_count, 3, NEW_TOKENS);
    }
    outcome seen;
    expect_as_on_host(
        (samebits_request){.grammar = &grammar, .allowed_tokens = listed + 1, .allowed_count = 1}, &seen);
    assert_int_equal(seen.status, SAMEBITS_ERROR_UNSUPPORTED);
    sb_grammar_close(&grammar);
}

/* The bias makes the likeliest token an allowed one, so the host alone would make no mask for it. */
static void a_slow_mask_that_may_not_be_needed_is_given_up(void **state) {
    (void)state;
    sb_grammar grammar = open_grammar((samebits_grammar_options){.gbnf = "root ::= ([a-z] | \"ab\" [0-9])+"});
    const samebits_logit_bias letter = {'a', 100};
    uint32_t given_up = 0, failed = 0, tries = 0;
    for (grammar.budget = 512; grammar.budget <= SB_MATCHER_BUDGET; grammar.budget *= 8) {
        for (size_t biases = 0; biases < 2; biases++, tries++) {
            const samebits_request request = {
                .grammar = &grammar, .biases = &letter, .bias_count = biases, .score_output = true};
            outcome seen;
            given_up += expect_as_on_host(request, &seen) > 0;
            failed += seen.status != SAMEBITS_OK;
            assert_true(!biases || seen.token_count == NEW_TOKENS);
        }
    }
    assert_in_range(given_up, 3, tries - 1);
    assert_in_range(failed, 1, given_up / 2);
    sb_grammar_close(&grammar);
}

static void scores_that_are_put_off_outlast_cancels_holds_and_frees(void **state) {
    (void)state;
    const samebits_request scored = {.score_output = true, .receipt = true};
    samebits_sequence *freed = submit(scored), *cancelled = submit(scored), *held = submit(scored);
    outcome first = {0}, second = {0};
    OK(samebits_session_step(session, NULL));
    samebits_sequence_free(freed);
    samebits_sequence_hold(held, 0);
    samebits_sequence_cancel(cancelled);
    read_on(cancelled, &first);
    assert_int_equal(first.finish, SAMEBITS_FINISH_CANCELLED);
    assert_int_equal(first.token_count, 1);
    assert_true(samebits_session_busy(session));
    OK(samebits_session_step(session, NULL));
    assert_false(samebits_session_busy(session));
    read_on(held, &second);
    assert_memory_equal(&first, &second, offsetof(outcome, finish));
    expect_same_receipts(cancelled, held, SIZE_MAX);
    samebits_sequence_free(cancelled);
    samebits_sequence_free(held);
}

static void scores_and_digests_that_a_fault_took_are_not_handed_out(void **state) {
    (void)state;
    samebits_sequence *scored = submit((samebits_request){.score_output = true}),
                      *proven = submit((samebits_request){.receipt = true});
    OK(samebits_session_step(session, NULL));
    broken = true;
    assert_int_equal(samebits_session_step(session, NULL), SAMEBITS_ERROR_DEVICE);
    broken = false;
    outcome seen = {0};
    read_on(scored, &seen);
    assert_int_equal(seen.status, SAMEBITS_ERROR_DEVICE);
    assert_int_equal(seen.finish, SAMEBITS_FINISH_FAILED);
    assert_int_equal(seen.token_count, 0);
    char *receipt;
    assert_int_equal(samebits_sequence_receipt(proven, 1, &receipt, NULL), SAMEBITS_ERROR_DEVICE);
    assert_false(samebits_session_busy(session));
}

static void a_device_fault_ends_just_its_batch(void **state) {
    (void)state;
    samebits_sequence *running = submit(greedy);
    for (uint32_t i = 1; i < session->options.sequences; i++)
        submit(greedy);
    samebits_sequence *waiting = submit(greedy);
    broken = true;
    assert_int_equal(samebits_session_step(session, NULL), SAMEBITS_ERROR_DEVICE);
    broken = false;
    samebits_output output = {.size = sizeof output};
    samebits_error error;
    assert_int_equal(samebits_sequence_read(running, &output, &error), SAMEBITS_ERROR_DEVICE);
    assert_int_equal(output.finish, SAMEBITS_FINISH_FAILED);
    assert_string_equal(error.message, "the device fell over");
    expect_all_tokens(waiting);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_logits_that_the_host_needs_are_read),
        cmocka_unit_test(the_host_samples_when_the_penalties_find_no_room),
        cmocka_unit_test(no_step_waits_for_the_logits_of_scores_and_receipts),
        cmocka_unit_test(the_device_samples_under_masks),
        cmocka_unit_test(a_slow_mask_that_may_not_be_needed_is_given_up),
        cmocka_unit_test(scores_that_are_put_off_outlast_cancels_holds_and_frees),
        cmocka_unit_test(scores_and_digests_that_a_fault_took_are_not_handed_out),
        cmocka_unit_test(a_device_fault_ends_just_its_batch),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
