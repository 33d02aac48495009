/* What a step asks of the back end, seen through one that counts reads and can fail. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "task/session.h"

#define OK(call) assert_int_equal(call, SAMEBITS_OK)

static samebits_file *file;
static samebits_device *device;
static samebits_model *model;
static samebits_session *session;
static const sb_backend *real;
static sb_backend watched;
static bool broken;
static uint32_t logits_rows_read;

static sb_status watched_read(void *executable, sb_id buffer, uint32_t rows, const void **data,
                              sb_error *error) {
    if (broken)
        return SB_FAIL(error, DEVICE, "the device fell over");
    logits_rows_read += buffer == session->outputs.logits ? rows : 0;
    return real->read(executable, buffer, rows, data, error);
}

static int set_up(void **state) {
    (void)state;
    const samebits_session_options options = {.size = sizeof options, .context = 64};
    OK(samebits_file_synthesize("tiny-llama", "q8_0", 1, &file, NULL));
    OK(samebits_device_open(NULL, &device, NULL));
    OK(samebits_model_load(file, device, &model, NULL));
    OK(samebits_session_create(model, &options, &session, NULL));
    real = device->backend;
    watched = *real;
    watched.read = watched_read;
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

static samebits_sequence *submit(float temperature) {
    const int32_t prompt[] = {5, 6, 7};
    const samebits_request request = {.size = sizeof request,
                                      .tokens = prompt,
                                      .token_count = 3,
                                      .max_new_tokens = 4,
                                      .temperature = temperature};
    samebits_sequence *sequence;
    OK(samebits_session_submit(session, &request, &sequence, NULL));
    return sequence;
}

static void expect_all_tokens(samebits_sequence *sequence) {
    samebits_output output = {.size = sizeof output};
    while (samebits_session_busy(session))
        OK(samebits_session_step(session, NULL));
    OK(samebits_sequence_read(sequence, &output, NULL));
    assert_int_equal(output.token_count, 4);
}

static void only_sampled_rows_have_their_logits_read(void **state) {
    (void)state;
    logits_rows_read = 0;
    expect_all_tokens(submit(0));
    assert_int_equal(logits_rows_read, 0);
    expect_all_tokens(submit(1));
    assert_int_equal(logits_rows_read, 4);
}

static void a_device_fault_ends_just_its_batch(void **state) {
    (void)state;
    samebits_sequence *running = submit(0);
    samebits_sequence *waiting = submit(0);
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
        cmocka_unit_test(only_sampled_rows_have_their_logits_read),
        cmocka_unit_test(a_device_fault_ends_just_its_batch),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
