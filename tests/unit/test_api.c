/* The conventions of the public interface: structs from other versions of the header, and kinds of files. */
#include "base/sizes.h"
#include "samebits.h"
#include "unit.h"

#include <string.h>

#define MORE 16 /* the bytes that a newer header has added */

typedef union any_struct {
    size_t size;
    uint8_t bytes[256];
    samebits_request request;
    samebits_output output;
    samebits_model_info info;
} any_struct;

static samebits_file *text_file, *encoder_file, *speech_file;
static samebits_device *device;
static samebits_model *model, *encoder;
static samebits_session *session;
static samebits_transcriber *transcriber;
static samebits_diffuser *diffuser;
static const int32_t prompt[] = {1, 2, 3};

static int open_all(void **state) {
    (void)state;
    const samebits_device_options scalar = {.size = sizeof scalar, .name = "scalar"};
    return samebits_device_open(&scalar, &device, NULL) ||
           samebits_file_synthesize("tiny-llama", "q8_0", 1, &text_file, NULL) ||
           samebits_file_synthesize("tiny-bert", "q8_0", 1, &encoder_file, NULL) ||
           samebits_file_synthesize("tiny-parakeet-ctc", "f16", 1, &speech_file, NULL) ||
           samebits_model_load(text_file, device, &model, NULL) ||
           samebits_model_load(encoder_file, device, &encoder, NULL) ||
           samebits_session_create(model, NULL, &session, NULL) ||
           samebits_transcriber_create(speech_file, device, NULL, &transcriber, NULL) ||
           samebits_diffuser_synthesize(device, "tiny-z-image", "f16", 1, NULL, &diffuser, NULL);
}

static int close_all(void **state) {
    (void)state;
    samebits_diffuser_close(diffuser);
    samebits_transcriber_free(transcriber);
    samebits_session_free(session);
    samebits_model_free(encoder);
    samebits_model_free(model);
    samebits_file_close(speech_file);
    samebits_file_close(encoder_file);
    samebits_file_close(text_file);
    samebits_device_close(device);
    return 0;
}

static samebits_status open_device(any_struct *options) {
    samebits_device *made = NULL;
    const samebits_status status = samebits_device_open((void *)options, &made, NULL);
    samebits_device_close(made);
    return status;
}

static samebits_status create_embedder(any_struct *options) {
    samebits_embedder *made = NULL;
    const samebits_status status = samebits_embedder_create(encoder, (void *)options, &made, NULL);
    samebits_embedder_free(made);
    return status;
}

static samebits_status submit(any_struct *given) {
    samebits_sequence *made = NULL;
    given->request.tokens = prompt;
    given->request.token_count = SB_COUNT(prompt);
    const samebits_status status = samebits_session_submit(session, &given->request, &made, NULL);
    samebits_sequence_free(made);
    return status;
}

static samebits_status start_recording(any_struct *options) {
    samebits_recording *made = NULL;
    const samebits_status status = samebits_transcriber_start(transcriber, (void *)options, &made, NULL);
    samebits_recording_free(made);
    return status;
}

static void options_of_other_sizes(void **state) {
    (void)state;
    static const struct {
        samebits_status (*call)(any_struct *options);
        size_t older, size;
    } calls[] = {
        {open_device, offsetof(samebits_device_options, isa), sizeof(samebits_device_options)},
        {create_embedder, offsetof(samebits_embedder_options, max_tokens), sizeof(samebits_embedder_options)},
        {submit, offsetof(samebits_request, seed), sizeof(samebits_request)},
        {start_recording, offsetof(samebits_recording_options, format), sizeof(samebits_recording_options)},
    };
    for (size_t i = 0; i < SB_COUNT(calls); i++) {
        any_struct options = {.bytes = {0}};
        assert_int_equal(calls[i].call(&options), SAMEBITS_ERROR_ARGUMENT);
        options.size = calls[i].size + MORE;
        assert_int_equal(calls[i].call(&options), SAMEBITS_OK);
        options.bytes[options.size - 1] = 1;
        assert_int_equal(calls[i].call(&options), SAMEBITS_ERROR_UNSUPPORTED);
        options.size = calls[i].older;
        memset(options.bytes + options.size, 0xff, sizeof options - options.size);
        assert_int_equal(calls[i].call(&options), SAMEBITS_OK);
    }
}

static any_struct marked(size_t size) {
    any_struct result;
    memset(&result, 0xff, sizeof result);
    result.size = size;
    return result;
}

static void assert_written_up_to(const any_struct *result, size_t size, size_t end) {
    assert_int_equal(result->size, size);
    assert_memory_equal(result->bytes + end, marked(size).bytes + end, sizeof *result - end);
}

static void results_of_other_sizes(void **state) {
    (void)state;
    const size_t sizes[] = {sizeof(size_t) + 8, sizeof(samebits_model_info) + MORE};
    for (size_t i = 0; i < SB_COUNT(sizes); i++) {
        any_struct result = marked(sizes[i]);
        samebits_model_get_info(model, &result.info);
        assert_int_equal(result.info.vocabulary, 515);
        assert_written_up_to(&result, sizes[i], SB_MIN(sizes[i], sizeof result.info));
        result = marked(sizes[i]);
        assert_true(samebits_file_tensor(text_file, 0, (void *)&result));
        assert_written_up_to(&result, sizes[i], sizes[i]);
    }
}

static void a_read_without_a_size_loses_nothing(void **state) {
    (void)state;
    const samebits_request request = {sizeof request, prompt, SB_COUNT(prompt), .max_new_tokens = 1};
    samebits_sequence *sequence;
    assert_int_equal(samebits_session_submit(session, &request, &sequence, NULL), SAMEBITS_OK);
    assert_int_equal(samebits_session_step(session, NULL), SAMEBITS_OK);
    any_struct result = marked(0);
    assert_int_equal(samebits_sequence_read(sequence, &result.output, NULL), SAMEBITS_ERROR_ARGUMENT);
    result.size = sizeof result.output + MORE;
    assert_int_equal(samebits_sequence_read(sequence, &result.output, NULL), SAMEBITS_OK);
    assert_int_equal(result.output.token_count, 1);
    assert_written_up_to(&result, sizeof result.output + MORE, sizeof result.output);

    samebits_recording *recording;
    samebits_error error;
    assert_int_equal(samebits_transcriber_start(transcriber, NULL, &recording, NULL), SAMEBITS_OK);
    assert_int_equal(samebits_recording_read(recording, &(samebits_transcript){0}, &error),
                     SAMEBITS_ERROR_ARGUMENT);
    assert_non_null(strstr(error.message, "samebits_transcript"));

    const samebits_picture_request drawing = {sizeof drawing, .width = 16, .height = 16, .tokens = prompt,
                                              .token_count = SB_COUNT(prompt)};
    samebits_picture *picture;
    assert_int_equal(samebits_diffuser_submit(diffuser, &drawing, &picture, NULL), SAMEBITS_OK);
    assert_int_equal(samebits_picture_read(picture, &(samebits_picture_output){0}, NULL),
                     SAMEBITS_ERROR_ARGUMENT);
}

static void a_missing_handle_is_an_error(void **state) {
    (void)state;
    samebits_model *no_model;
    samebits_session *no_session;
    samebits_sequence *no_sequence;
    samebits_hash hash;
    char *receipt;
    const samebits_status statuses[] = {
        samebits_device_open(NULL, NULL, NULL),
        samebits_device_check(NULL, NULL, NULL),
        samebits_file_hash(NULL, 0, &hash, NULL),
        samebits_model_load(NULL, device, &no_model, NULL),
        samebits_model_hash(NULL, &hash, NULL),
        samebits_session_create(NULL, NULL, &no_session, NULL),
        samebits_session_submit(NULL, NULL, &no_sequence, NULL),
        samebits_session_step(NULL, NULL),
        samebits_sequence_read(NULL, NULL, NULL),
        samebits_sequence_receipt(NULL, 0, &receipt, NULL),
        samebits_diffuser_step(NULL, NULL),
        samebits_picture_read(NULL, NULL, NULL),
    };
    for (size_t i = 0; i < SB_COUNT(statuses); i++)
        assert_int_equal(statuses[i], SAMEBITS_ERROR_ARGUMENT);
}

static void a_file_tells_its_kind(void **state) {
    (void)state;
    assert_int_equal(samebits_file_kind(text_file), SAMEBITS_KIND_TEXT);
    assert_int_equal(samebits_file_kind(encoder_file), SAMEBITS_KIND_EMBEDDING);
    assert_int_equal(samebits_file_kind(speech_file), SAMEBITS_KIND_SPEECH);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_of_other_sizes),
        cmocka_unit_test(results_of_other_sizes),
        cmocka_unit_test(a_read_without_a_size_loses_nothing),
        cmocka_unit_test(a_missing_handle_is_an_error),
        cmocka_unit_test(a_file_tells_its_kind),
    };
    return cmocka_run_group_tests(tests, open_all, close_all);
}
