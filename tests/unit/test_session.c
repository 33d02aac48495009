/* The scheduler, through the public header alone. */
#include "check/check.h"
#include "tiny_llama.h"

#include <fenv.h>
#include <math.h>
#include <string.h>

#define JOBS 32
#define CONTEXT 160

/* A request, and everything that came of it. */
typedef struct job {
    samebits_request request;
    int32_t prompt[CONTEXT];
    samebits_sequence *sequence;
    uint64_t logits_hash;
    size_t next_position;
    size_t cancel_at; /* the position at which the callback gives up; 0 for never */
    int32_t tokens[CONTEXT];
    size_t token_count;
    samebits_output output;
} job;

static job alone[JOBS];

static bool hash_row(void *context, size_t position, const float *logits) {
    job *work = context;
    assert_int_equal(position, work->next_position++);
    work->logits_hash = sb_check_hash(work->logits_hash, logits, info.vocabulary * sizeof *logits);
    return !work->cancel_at || position < work->cancel_at;
}

/* Jobs differ in length, in how they sample, and in which logits they ask for. */
static void prepare(job *work, uint32_t index) {
    const size_t length = index % 8 == 3 ? 57 + 2 * index : 1 + index * 5 % 23;
    *work = (job){.request = {.size = sizeof work->request,
                              .tokens = work->prompt,
                              .token_count = length,
                              .max_new_tokens = index % 7 * 3,
                              .seed = index,
                              .temperature = index % 2 ? 1.5f : 0,
                              .top_k = index % 4 == 1 ? 20 : 0,
                              .top_p = index % 4 == 3 ? 0.9f : 0,
                              .repeat_penalty = index % 5 == 4 ? 1.3f : 0,
                              .on_logits = index % 3 == 2 ? NULL : hash_row,
                              .logits_context = work,
                              .logits_from = index % 3 ? length - 1 : 0}};
    work->next_position = work->request.logits_from;
    for (size_t i = 0; i < length; i++)
        work->prompt[i] = (int32_t)((i * i * 7 + (size_t)index * 31) % info.vocabulary);
}

static samebits_session *open_session(samebits_session_options options) {
    return open_session_of(CONTEXT, options);
}

static void submit(samebits_session *session, job *work) {
    OK(samebits_session_submit(session, &work->request, &work->sequence, NULL));
}

static void collect(job *work) {
    work->output.size = sizeof work->output;
    OK(samebits_sequence_read(work->sequence, &work->output, NULL));
    for (size_t i = 0; i < work->output.token_count; i++)
        work->tokens[work->token_count++] = work->output.tokens[i];
}

static void run_alone(job *work, samebits_session_options options) {
    samebits_session *session = open_session(options);
    submit(session, work);
    drain(session);
    collect(work);
    samebits_session_free(session);
}

static void expect_as_alone(const job *work, uint32_t index) {
    assert_int_equal(work->output.finish, SAMEBITS_FINISH_LENGTH);
    assert_int_equal(work->token_count, work->request.max_new_tokens);
    assert_memory_equal(work->tokens, alone[index].tokens, sizeof work->tokens);
    assert_int_equal(work->next_position, alone[index].next_position);
    assert_int_equal(work->logits_hash, alone[index].logits_hash);
}

static int set_up(void **state) {
    (void)state;
    load_tiny_llama(0);
    for (uint32_t i = 0; i < JOBS; i++) {
        prepare(&alone[i], i);
        run_alone(&alone[i], (samebits_session_options){0});
    }
    return 0;
}

static void a_sequence_is_the_same_among_31_others(void **state) {
    (void)state;
    const samebits_session_options settings[] = {
        {.sequences = JOBS},
        {.sequences = JOBS, .batch_rows = 7},
        {.sequences = 5, .batch_rows = 33},
        {.sequences = JOBS, .cache_tokens = CONTEXT},
    };
    static job jobs[JOBS];
    for (size_t s = 0; s < sizeof settings / sizeof *settings; s++) {
        samebits_session *session = open_session(settings[s]);
        for (uint32_t i = 0; i < JOBS; i++) {
            prepare(&jobs[i], i);
            submit(session, &jobs[i]);
        }
        drain(session);
        for (uint32_t i = 0; i < JOBS; i++) {
            collect(&jobs[i]);
            expect_as_alone(&jobs[i], i);
        }
        samebits_session_free(session);
    }
}

/* Beside each job that joins is a victim, which is dropped while it waits, prefills or decodes. */
static void joining_and_cancelling_disturb_no_one(void **state) {
    (void)state;
    static job jobs[JOBS];
    job victim;
    samebits_session *session =
        open_session((samebits_session_options){.sequences = 6, .batch_rows = 40, .cache_tokens = 400});
    for (uint32_t i = 0; i < JOBS; i++) {
        prepare(&victim, (i * 8 + 3 + i % 2) % JOBS);
        submit(session, &victim);
        prepare(&jobs[i], i);
        submit(session, &jobs[i]);
        for (uint32_t step = 0; step < i % 7; step++)
            OK(samebits_session_step(session, NULL));
        samebits_sequence_free(victim.sequence);
        collect(&jobs[i / 2]);
    }
    drain(session);
    for (uint32_t i = 0; i < JOBS; i++) {
        collect(&jobs[i]);
        expect_as_alone(&jobs[i], i);
    }
    samebits_session_free(session);
}

static void decoding_goes_before_an_older_prompt(void **state) {
    (void)state;
    job slow;
    job quick;
    samebits_session *session = open_session((samebits_session_options){.sequences = 2, .batch_rows = 8});
    prepare(&slow, 27);
    prepare(&quick, 5);
    submit(session, &slow);
    submit(session, &quick);
    samebits_sequence_hold(slow.sequence, 0);
    OK(samebits_session_step(session, NULL));
    samebits_sequence_hold(slow.sequence, 20);
    for (size_t step = 1; step <= 4; step++) {
        OK(samebits_session_step(session, NULL));
        collect(&slow);
        collect(&quick);
        assert_int_equal(quick.token_count, 1 + step);
        assert_int_equal(slow.output.computed, step < 3 ? 7 * step : 20);
    }
    drain(session);
    samebits_sequence_hold(slow.sequence, SIZE_MAX);
    drain(session);
    collect(&slow);
    expect_as_alone(&slow, 27);
    samebits_session_free(session);
}

static void each_ending_is_reported(void **state) {
    (void)state;
    job work;
    prepare(&work, 13);
    work.request.stop_tokens = &alone[13].tokens[2];
    work.request.stop_count = 1;
    run_alone(&work, (samebits_session_options){0});
    assert_int_equal(work.output.finish, SAMEBITS_FINISH_STOP);
    assert_in_range(work.token_count, 1, 3);
    assert_int_equal(work.tokens[work.token_count - 1], alone[13].tokens[2]);

    for (uint32_t room = 0; room < 3; room++) {
        prepare(&work, 13);
        work.request.max_new_tokens = SIZE_MAX;
        run_alone(&work, (samebits_session_options){.context = (uint32_t)work.request.token_count + room});
        assert_int_equal(work.output.finish, SAMEBITS_FINISH_CONTEXT);
        assert_int_equal(work.token_count, room);
    }

    prepare(&work, 3);
    work.cancel_at = 10;
    run_alone(&work, (samebits_session_options){0});
    assert_int_equal(work.output.finish, SAMEBITS_FINISH_CANCELLED);
    assert_int_equal(work.next_position, 11);
}

static void a_cancelled_sequence_keeps_its_tokens(void **state) {
    (void)state;
    job work;
    samebits_session *session = open_session((samebits_session_options){0});
    prepare(&work, 13);
    submit(session, &work);
    OK(samebits_session_step(session, NULL));
    samebits_sequence_cancel(work.sequence);
    assert_false(samebits_session_busy(session));
    collect(&work);
    assert_int_equal(work.output.finish, SAMEBITS_FINISH_CANCELLED);
    assert_int_equal(work.token_count, 1);
    assert_int_equal(work.tokens[0], alone[13].tokens[0]);
    samebits_session_free(session);
}

static void the_callers_rounding_mode_changes_nothing(void **state) {
    (void)state;
    const int modes[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++) {
        job work;
        prepare(&work, 19);
        samebits_model_free(model);
        fesetround(modes[i]);
        OK(samebits_model_load(file, device, &model, NULL));
        run_alone(&work, (samebits_session_options){0});
        const int after = fegetround();
        fesetround(FE_TONEAREST);
        assert_int_equal(after, modes[i]);
        expect_as_alone(&work, 19);
    }
}

static void note_record(void *context, const samebits_trace_record *record) {
    size_t *records = context;
    ++*records;
    assert_true(record->largest > 0 && isfinite(record->largest));
}

static void tracing_changes_nothing(void **state) {
    (void)state;
    job work;
    size_t records = 0;
    prepare(&work, 19);
    run_alone(&work,
              (samebits_session_options){.batch_rows = 50, .trace = note_record, .trace_context = &records});
    expect_as_alone(&work, 19);
    assert_true(records > 10 * work.token_count);
}

static void expect_refusal(samebits_session *session, samebits_request request, const char *words) {
    samebits_sequence *sequence;
    samebits_error error;
    request.size = sizeof request;
    assert_int_equal(samebits_session_submit(session, &request, &sequence, &error), SAMEBITS_ERROR_ARGUMENT);
    assert_null(sequence);
    assert_non_null(strstr(error.message, words));
    assert_false(samebits_session_busy(session));
}

static void bad_requests_are_refused(void **state) {
    (void)state;
    const int32_t ids[CONTEXT + 1] = {1, -1, (int32_t)info.vocabulary};
    samebits_session *session = open_session((samebits_session_options){0});
    expect_refusal(session, (samebits_request){0}, "empty");
    expect_refusal(session, (samebits_request){.token_count = 1}, "NULL");
    expect_refusal(session, (samebits_request){.tokens = ids, .token_count = 2}, "id -1 at index 1");
    expect_refusal(session, (samebits_request){.tokens = ids + 2, .token_count = 1}, "unknown token id");
    expect_refusal(session, (samebits_request){.tokens = ids, .token_count = CONTEXT + 1},
                   "161 tokens but the context holds 160");
    expect_refusal(session, (samebits_request){.tokens = ids, .token_count = 1, .temperature = NAN},
                   "temperature");
    expect_refusal(session, (samebits_request){.tokens = ids, .token_count = 1, .top_p = 2}, "top-p");
    samebits_session_free(session);
}

static void impossible_sessions_are_refused(void **state) {
    (void)state;
    samebits_session *session;
    samebits_session_options options = {.size = sizeof options, .context = 100, .cache_tokens = 99};
    assert_int_equal(samebits_session_create(model, &options, &session, NULL), SAMEBITS_ERROR_ARGUMENT);
    options =
        (samebits_session_options){.size = sizeof options, .context = UINT32_MAX, .sequences = UINT32_MAX};
    assert_int_equal(samebits_session_create(model, &options, &session, NULL), SAMEBITS_ERROR_MEMORY);
    assert_null(session);
}

static size_t finish_and_free(samebits_session *session, job *work) {
    drain(session);
    collect(work);
    samebits_sequence_free(work->sequence);
    return work->output.cached;
}

/* Job 11 has a prompt of 79 tokens and asks for no logits; 19 wants its last row, and 27 every row. */
static void a_kept_cache_changes_no_bit(void **state) {
    (void)state;
    samebits_session *session = open_session((samebits_session_options){.keep_cache = true});
    const struct {
        uint32_t index;
        size_t cached;
    } turns[] = {{11, 0}, {11, 78}, {19, 0}, {19, 94}, {27, 0}, {27, 0}};
    for (size_t i = 0; i < sizeof turns / sizeof *turns; i++) {
        job work;
        prepare(&work, turns[i].index);
        submit(session, &work);
        assert_int_equal(finish_and_free(session, &work), turns[i].cached);
        expect_as_alone(&work, turns[i].index);
    }
    samebits_session_free(session);
}

/* Part of a page is taken only near the end of a kept text. */
static void prompts_that_part_anywhere_share_what_is_before(void **state) {
    (void)state;
    samebits_session *session = open_session((samebits_session_options){.keep_cache = true});
    const size_t partings[] = {0, 90, 65, 64, 63, 1}, cached[] = {0, 90, 65, 64, 0, 1};
    for (size_t i = 0; i < sizeof partings / sizeof *partings; i++) {
        job cold, warm;
        prepare(&cold, 19);
        prepare(&warm, 19);
        if (i)
            cold.prompt[partings[i]] = warm.prompt[partings[i]] = !warm.prompt[partings[i]];
        run_alone(&cold, (samebits_session_options){0});
        submit(session, &warm);
        assert_int_equal(finish_and_free(session, &warm), cached[i]);
        assert_int_equal(warm.logits_hash, cold.logits_hash);
        assert_memory_equal(warm.tokens, cold.tokens, sizeof cold.tokens);
    }
    samebits_session_free(session);
}

static void kept_pages_give_way_to_running_sequences(void **state) {
    (void)state;
    samebits_session *session =
        open_session((samebits_session_options){.sequences = 6, .cache_tokens = 5 * 64, .keep_cache = true});
    static job works[2 * JOBS];
    for (uint32_t i = 0; i < 2 * JOBS; i++) {
        prepare(&works[i], i / 8 * 4 + i % 4);
        submit(session, &works[i]);
    }
    size_t cached = 0;
    for (uint32_t i = 0; i < 2 * JOBS; i++) {
        cached += finish_and_free(session, &works[i]);
        expect_as_alone(&works[i], i / 8 * 4 + i % 4);
    }
    assert_true(cached > 0);
    samebits_session_free(session);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sequence_is_the_same_among_31_others),
        cmocka_unit_test(joining_and_cancelling_disturb_no_one),
        cmocka_unit_test(decoding_goes_before_an_older_prompt),
        cmocka_unit_test(a_kept_cache_changes_no_bit),
        cmocka_unit_test(prompts_that_part_anywhere_share_what_is_before),
        cmocka_unit_test(kept_pages_give_way_to_running_sequences),
        cmocka_unit_test(each_ending_is_reported),
        cmocka_unit_test(a_cancelled_sequence_keeps_its_tokens),
        cmocka_unit_test(the_callers_rounding_mode_changes_nothing),
        cmocka_unit_test(tracing_changes_nothing),
        cmocka_unit_test(bad_requests_are_refused),
        cmocka_unit_test(impossible_sessions_are_refused),
    };
    return cmocka_run_group_tests(tests, set_up, free_tiny_llama);
}
