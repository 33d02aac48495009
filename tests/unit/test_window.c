/* The cache class of layers that see only a window. The cold runs of short texts do not use it. */
#include "stirred_sessions.h"

#define WINDOW 150U

/* With so few tokens, any drafter is often right. */
static const sb_shape mixed = {
    "", "gemma3", 2, 32, 32, 1, 1, 32, 5, CONTEXT, 1e4f, .window = WINDOW, .window_period = 2};

static int set_up(void **state) {
    (void)state;
    OK(sb_synthesize_shape(&mixed, "q8_0", 1, &file, NULL));
    load_file(1);
    return 0;
}

static const sb_cache_pool *windows_of(const samebits_session *session) {
    return &session->cache.pools[SB_CACHE_WINDOW];
}

static void a_long_text_keeps_only_its_window(void **state) {
    (void)state;
    samebits_session *session =
        open_session_of(CONTEXT, (samebits_session_options){.sequences = 1, .batch_rows = 128});
    static text own;
    append(&own, &(sb_random){1}, 3000);
    answer(session, &own, 200);
    assert_in_range(windows_of(session)->usable, 1, sb_window_pages(WINDOW) + 2);
    assert_int_equal(session->totals.evictions, 0);
    close_session(session);
}

static sb_status run_nothing(void *executable, const sb_step *step, size_t first_op, size_t end_op,
                             sb_error *error) {
    (void)executable, (void)step, (void)first_op, (void)end_op, (void)error;
    return SAMEBITS_OK;
}

/* The options are those of the server on a GPU. Only pages are counted, so no step is computed. */
static void gemma_4_holds_little_more_than_its_layers_see(void **state) {
    (void)state;
    enum { TOKENS = 100000, REPLY = 500, GEMMA_WINDOW = 1024, WINDOW_PAGE_COST = 10 };
    sb_shape shape = mixed;
    shape.window = GEMMA_WINDOW;
    shape.context = 262144;
    const loaded own = load(shape, "q8_0");
    const sb_backend *plain = device->backend;
    sb_backend idle = *plain;
    idle.run = run_nothing;
    device->backend = &idle;
    const samebits_session_options options = {sizeof options, .context = 262144, .sequences = 256,
                                              .batch_rows = 2048, .keep_cache = true};
    samebits_session *session;
    OK(samebits_session_create(own.model, &options, &session, NULL));
    static const int32_t prompt[TOKENS - REPLY];
    const samebits_request request = {sizeof request, prompt, SB_COUNT(prompt), .max_new_tokens = REPLY};
    samebits_sequence *sequence;
    OK(samebits_session_submit(session, &request, &sequence, NULL));
    drain(session);
    assert_int_equal(session->totals.generated_tokens, REPLY);
    const uint32_t pages =
        session->cache.pools[SB_CACHE_PAGED].usable + WINDOW_PAGE_COST * windows_of(session)->usable;
    assert_true(pages * SB_BLOCK_KEYS <= 1.2 * (TOKENS + WINDOW_PAGE_COST * GEMMA_WINDOW));
    samebits_session_free(session);
    device->backend = plain;
    unload(own);
}

static void each_turn_of_a_chat_recomputes_little(void **state) {
    (void)state;
    samebits_session *session = open_session_of(
        CONTEXT, (samebits_session_options){.sequences = 1, .batch_rows = 64, .keep_cache = true});
    static text chat;
    sb_random random = 2;
    uint32_t unchanged = 0;
    for (uint32_t turn = 0; turn < 20; turn++) {
        append(&chat, &random, turn ? 30 : 400);
        assert_in_range(unchanged - answer(session, &chat, 20 + turn * 37 % 180), 0, 80);
        unchanged = chat.count -= turn % 3;
    }
    close_session(session);
}

/* The window before the prefix's end is gone when the second text comes, and is then known to be wanted. */
static void a_prefix_that_was_seen_twice_is_kept(void **state) {
    (void)state;
    samebits_session *session = open_session_of(
        CONTEXT, (samebits_session_options){.sequences = 2, .batch_rows = 64, .keep_cache = true});
    static text own;
    sb_random random = 3;
    append(&own, &random, 650);
    for (uint32_t i = 0; i < 3; i++) {
        own.count = 650;
        append(&own, &random, 2500);
        assert_int_equal(answer(session, &own, 1), i < 2 ? 0 : 640);
    }
    close_session(session);
}

static void equal_prompts_are_computed_once(void **state) {
    (void)state;
    samebits_session *session = open_session_of(
        CONTEXT, (samebits_session_options){.sequences = 4, .batch_rows = 200, .keep_cache = true});
    static text texts[4];
    for (size_t i = 0; i < SB_COUNT(texts); i++) {
        append(&texts[i], &(sb_random){4}, 800);
        texts[i].new_tokens = 1;
        texts[i].sequence = submit(session, &texts[i]);
    }
    drain(session);
    assert_in_range(session->totals.rows, 800, 1200);
    for (size_t i = 0; i < SB_COUNT(texts); i++)
        take_reply(&texts[i]);
    close_session(session);
}

static void stir_sessions(uint32_t rounds, samebits_model *draft_model) {
    samebits_session_stats totals = {0};
    for (uint32_t round = 0; round < rounds; round++) {
        sb_random random = round;
        samebits_session_options options = {.keep_cache = round % 5,
                                            .trace = round % 4 == 1 ? ignore_trace : NULL,
                                            .draft_model = draft_model};
        options.sequences = 1 + sb_random_below(&random, 5);
        options.batch_rows = 20 + sb_random_below(&random, 300);
        options.cache_tokens = sb_random_below(&random, 2) * 1100;
        options.draft_tokens = sb_random_below(&random, 3) * 7;
        samebits_session *session = open_session_of(900, options);
        assert_non_null(windows_of(session)->policy);
        static text texts[6];
        memset(texts, 0, sizeof texts);
        for (size_t i = 0; i < SB_COUNT(texts); i++)
            append(&texts[i], &random, 600);
        stir_and_close(session, &random, texts, SB_COUNT(texts), 680, &totals);
    }
    expect_every_path(totals);
}

static void no_shortage_of_pages_changes_a_bit(void **state) {
    (void)state;
    stir_sessions(12, NULL);
}

static void nor_does_a_draft_model_with_a_window(void **state) {
    (void)state;
    const loaded drafter = load(mixed, "q4_0");
    stir_sessions(6, drafter.model);
    unload(drafter);
}

static void nor_does_a_window_in_every_layer(void **state) {
    (void)state;
    const loaded own =
        load((sb_shape){"", "llama", 1, 32, 32, 1, 1, 32, 5, CONTEXT, 1e4f, .window = 129}, "q8_0");
    samebits_model *usual = model;
    model = own.model;
    stir_sessions(12, NULL);
    model = usual;
    unload(own);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_text_keeps_only_its_window),
        cmocka_unit_test(gemma_4_holds_little_more_than_its_layers_see),
        cmocka_unit_test(each_turn_of_a_chat_recomputes_little),
        cmocka_unit_test(a_prefix_that_was_seen_twice_is_kept),
        cmocka_unit_test(equal_prompts_are_computed_once),
        cmocka_unit_test(no_shortage_of_pages_changes_a_bit),
        cmocka_unit_test(nor_does_a_draft_model_with_a_window),
        cmocka_unit_test(nor_does_a_window_in_every_layer),
    };
    return cmocka_run_group_tests(tests, set_up, free_tiny_llama);
}
