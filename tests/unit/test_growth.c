/* A KV cache that grows with use, and prompts that share steps. */
#include "base/sizes.h"
#include "program/backend.h"
#include "program/host_memory.h"
#include "tiny_llama.h"

#include <string.h>

#define PAGE 64U
#define CONTEXT (16 * PAGE)
#define NEW_TOKENS 8

/* The device's back end, but with room for only so many pages. */
static sb_backend limited;
static uint32_t device_pages, questions;

static sb_status count_spare_pages(void *executable, sb_cache_class cache_class, uint32_t *pages,
                                   sb_error *error) {
    (void)error;
    *pages = device_pages - ((const sb_host_memory *)executable)->reserved[cache_class];
    questions++;
    return SAMEBITS_OK;
}

static int set_up(void **state) {
    (void)state;
    OK(samebits_file_synthesize("tiny-llama", "q8_0", 1, &file, NULL));
    OK(samebits_device_open(&(samebits_device_options){sizeof(samebits_device_options), .name = "cpu"},
                            &device, NULL));
    limited = *device->backend;
    limited.count_spare_pages = count_spare_pages;
    device->backend = &limited;
    OK(samebits_model_load(file, device, &model, NULL));
    samebits_model_get_info(model, &info);
    return 0;
}

static samebits_session *open_within(uint32_t pages, samebits_session_options options) {
    device_pages = pages;
    questions = 0;
    return open_session_of(CONTEXT, options);
}

static samebits_status try_submit(samebits_session *session, uint32_t text, size_t length, size_t new_tokens,
                                  samebits_sequence **sequence, samebits_error *error) {
    int32_t prompt[CONTEXT];
    for (size_t i = 0; i < length; i++)
        prompt[i] = (int32_t)((i * i * 7 + (size_t)text * 31) % info.vocabulary);
    const samebits_request request = {.size = sizeof request,
                                      .tokens = prompt,
                                      .token_count = length,
                                      .max_new_tokens = new_tokens,
                                      .score_output = true};
    return samebits_session_submit(session, &request, sequence, error);
}

static samebits_sequence *submit(samebits_session *session, uint32_t text, size_t length) {
    samebits_sequence *sequence;
    OK(try_submit(session, text, length, NEW_TOKENS, &sequence, NULL));
    return sequence;
}

static samebits_output output_of(samebits_sequence *sequence) {
    samebits_output output = {.size = sizeof output};
    OK(samebits_sequence_read(sequence, &output, NULL));
    return output;
}

static samebits_session_stats stats_of(const samebits_session *session) {
    samebits_session_stats stats = {.size = sizeof stats};
    samebits_session_get_stats(session, &stats);
    return stats;
}

static void expect_as_alone(samebits_sequence *sequence, uint32_t text, size_t length) {
    samebits_session *session = open_session_of(CONTEXT, (samebits_session_options){.cache_tokens = CONTEXT});
    samebits_sequence *alone = submit(session, text, length);
    drain(session);
    const samebits_output expected = output_of(alone), actual = output_of(sequence);
    assert_int_equal(actual.score_count, NEW_TOKENS);
    for (size_t i = 0; i < NEW_TOKENS; i++) {
        assert_int_equal(actual.tokens[i], expected.tokens[i]);
        assert_true(actual.scores[i].log_probability == expected.scores[i].log_probability);
    }
    samebits_session_free(session);
}

static void the_cache_grows_under_running_sequences(void **state) {
    (void)state;
    for (uint32_t pages = 4; pages <= 400; pages *= 100) {
        samebits_session *session =
            open_within(pages, (samebits_session_options){.sequences = 4, .batch_rows = 40});
        assert_true(stats_of(session).cache_tokens <= (uint64_t)4 * PAGE);
        samebits_sequence *sequences[4];
        for (uint32_t i = 0; i < 4; i++) {
            sequences[i] = submit(session, i, (size_t)60 * (i + 1));
            OK(samebits_session_step(session, NULL));
        }
        drain(session);
        const samebits_session_stats stats = stats_of(session);
        assert_in_range(stats.cache_tokens, pages == 4 ? 4 * PAGE : 10 * PAGE,
                        pages == 4 ? 4 * PAGE : 32 * PAGE);
        assert_true(questions < 8);
        for (uint32_t i = 0; i < 4; i++)
            expect_as_alone(sequences[i], i, (size_t)60 * (i + 1));
        samebits_session_free(session);
    }
}

static void one_long_text_does_not_double_the_cache(void **state) {
    (void)state;
    static const int32_t prompt[40 * PAGE];
    samebits_session *session = open_within(400, (samebits_session_options){.context = 400 * PAGE});
    const samebits_request request = {
        .size = sizeof request, .tokens = prompt, .token_count = SB_COUNT(prompt), .max_new_tokens = 2};
    samebits_sequence *sequence;
    OK(samebits_session_submit(session, &request, &sequence, NULL));
    drain(session);
    assert_in_range(stats_of(session).cache_tokens, 41 * PAGE, 73 * PAGE);
    samebits_session_free(session);
}

static void only_a_text_that_is_too_long_alone_fails(void **state) {
    (void)state;
    samebits_session *session = open_within(3, (samebits_session_options){.sequences = 2});
    samebits_sequence *endless;
    samebits_error error;
    assert_int_equal(try_submit(session, 0, 3 * PAGE + 1, 1, &endless, &error), SAMEBITS_ERROR_MEMORY);
    assert_non_null(strstr(error.message, "a KV cache of 192 tokens"));
    OK(try_submit(session, 0, 3 * PAGE - 9, SIZE_MAX, &endless, NULL));
    samebits_sequence *other = submit(session, 1, 70);
    drain(session);
    samebits_output output = {.size = sizeof output};
    assert_int_equal(samebits_sequence_read(endless, &output, NULL), SAMEBITS_ERROR_MEMORY);
    assert_int_equal(output.finish, SAMEBITS_FINISH_FAILED);
    expect_as_alone(other, 1, 70);
    samebits_session_free(session);
}

static void idle_prefixes_take_at_most_half_of_the_memory(void **state) {
    (void)state;
    samebits_session *session =
        open_within(24, (samebits_session_options){.sequences = 2, .batch_rows = 64, .keep_cache = true});
    for (uint32_t text = 0; text < 20; text++) {
        samebits_sequence *sequence = submit(session, text % 19, 70);
        drain(session);
        samebits_sequence_free(sequence);
        if (text == 4)
            assert_int_equal(stats_of(session).cache_tokens_kept, 5 * 2 * PAGE);
    }
    assert_int_equal(stats_of(session).cache_tokens, 12 * PAGE);
    samebits_session_free(session);
}

static void a_fixed_cache_bounds_the_default_context(void **state) {
    (void)state;
    samebits_session *session = open_session_of(0, (samebits_session_options){.cache_tokens = 100});
    samebits_sequence *sequence;
    assert_int_equal(try_submit(session, 0, 101, 0, &sequence, NULL), SAMEBITS_ERROR_ARGUMENT);
    OK(try_submit(session, 0, 100, 0, &sequence, NULL));
    samebits_session_free(session);
}

static void a_short_prompt_goes_first_and_long_ones_take_turns(void **state) {
    (void)state;
    samebits_session *session =
        open_within(400, (samebits_session_options){.sequences = 3, .batch_rows = 50});
    samebits_sequence *first = submit(session, 0, 400), *second = submit(session, 1, 400);
    for (size_t step = 1; step <= 4; step++) {
        OK(samebits_session_step(session, NULL));
        assert_int_equal(output_of(first).computed, (step + 1) / 2 * 50);
        assert_int_equal(output_of(second).computed, step / 2 * 50);
    }
    samebits_sequence *brief = submit(session, 2, 20);
    OK(samebits_session_step(session, NULL));
    assert_int_equal(output_of(brief).token_count, 1);
    assert_int_equal(output_of(first).computed, 130);
    drain(session);
    expect_as_alone(second, 1, 400);
    samebits_session_free(session);
}

static void a_stream_of_short_prompts_starves_no_long_one(void **state) {
    (void)state;
    samebits_session *session =
        open_within(400, (samebits_session_options){.sequences = 32, .batch_rows = 40});
    samebits_sequence *longest = submit(session, 0, 100), *brief;
    for (uint32_t step = 0; step < 12; step++) {
        for (uint32_t i = 0; i < 4; i++)
            OK(try_submit(session, 1 + 4 * step + i, 10, 1, &brief, NULL));
        OK(samebits_session_step(session, NULL));
    }
    assert_true(output_of(longest).computed >= 40);
    samebits_session_free(session);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cache_grows_under_running_sequences),
        cmocka_unit_test(one_long_text_does_not_double_the_cache),
        cmocka_unit_test(only_a_text_that_is_too_long_alone_fails),
        cmocka_unit_test(idle_prefixes_take_at_most_half_of_the_memory),
        cmocka_unit_test(a_fixed_cache_bounds_the_default_context),
        cmocka_unit_test(a_short_prompt_goes_first_and_long_ones_take_turns),
        cmocka_unit_test(a_stream_of_short_prompts_starves_no_long_one),
    };
    return cmocka_run_group_tests(tests, set_up, free_tiny_llama);
}
