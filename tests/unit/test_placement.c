/* What equal bits cannot show of a placement: the order of a pipeline, and which experts a GPU keeps. */
#include "base/sizes.h"
#include "model/synthetic/synthetic.h"
#include "runtime/placement/expert_cache.h"
#include "runtime/placement/list.h"
#include "samebits.h"
#include "unit.h"

#include <stdio.h>

#define STEP_ROWS 4

static const sb_shape shape = {"moe", "qwen3moe", 8,  64,   256,           1,           1,
                               32,    32,         64, 1e4f, .experts = 16, .choices = 2};
static const sb_backend *cpu;
static char order[256], notice[1024];

/* Each run is noted as its device's letter and its step's number. */
static sb_status note_run(char device, void *executable, const sb_step *step, size_t first_op, size_t end_op,
                          sb_error *error) {
    const size_t length = strlen(order);
    snprintf(order + length, sizeof order - length, "%c%u ", device, step->positions[0] / STEP_ROWS);
    return cpu->run(executable, step, first_op, end_op, error);
}

#define NOTING(letter)                                                                                       \
    static sb_status run_##letter(void *executable, const sb_step *step, size_t first_op, size_t end_op,     \
                                  sb_error *error) {                                                         \
        return note_run(*#letter, executable, step, first_op, end_op, error);                                \
    }
NOTING(a)
NOTING(b)
NOTING(c)

static void keep_notice(void *context, const char *line) {
    snprintf(notice, sizeof notice, "%s", line);
}

static samebits_device *open_list(samebits_device_options options) {
    samebits_device *device;
    options.size = sizeof options;
    options.threads = 1;
    options.notice = keep_notice;
    OK(samebits_device_open(&options, &device, NULL));
    cpu = device->backend;
    return device;
}

static samebits_model *load(samebits_device *device, samebits_file **file) {
    samebits_model *model;
    OK(sb_synthesize_shape(&shape, "q8_0", 1, file, NULL));
    OK(samebits_model_load(*file, device, &model, NULL));
    return model;
}

/* The last device also looks the tokens up, and the first also has the output's matrix. */
static void a_step_starts_before_the_one_before_it_ends(void **state) {
    samebits_device *device = open_list((samebits_device_options){.name = "cpu,cpu,cpu", .split = "1,1,1"});
    sb_backend noting[] = {*cpu, *cpu, *cpu};
    noting[0].run = run_a, noting[1].run = run_b, noting[2].run = run_c;
    for (size_t i = 0; i < SB_COUNT(noting); i++)
        device->list->devices[i]->backend = &noting[i];
    samebits_file *file;
    samebits_model *model = load(device, &file);
    samebits_session *session;
    samebits_sequence *sequence;
    const int32_t tokens[4 * STEP_ROWS] = {0};
    OK(samebits_session_create(
        model, &(samebits_session_options){sizeof(samebits_session_options), .batch_rows = STEP_ROWS},
        &session, NULL));
    const samebits_request request = {sizeof request, .tokens = tokens, .token_count = SB_COUNT(tokens),
                                      .max_new_tokens = 1};
    OK(samebits_session_submit(session, &request, &sequence, NULL));
    while (samebits_session_busy(session))
        OK(samebits_session_step(session, NULL));
    assert_string_equal(order, "c0 a0 c1 a1 b0 c2 a2 b1 c0 c3 a3 b2 c1 b3 c2 c3 a3 ");
    samebits_session_free(session);
    samebits_model_free(model);
    samebits_file_close(file);
    samebits_device_close(device);
}

static sb_status never_stream(void *loaded, uint32_t layer, sb_error *error) {
    return SB_FAIL(error, DEVICE, "nothing was to run");
}

/* Streamed experts take twice the room here, as FP8's do on CUDA. */
static size_t grows_when_streamed(const sb_weight *weight) {
    if (weight->values)
        return weight->length * sizeof(float);
    const size_t bytes = weight->matrix.rows * sb_row_bytes(weight->matrix.encoding, weight->matrix.columns);
    return weight->is_streamed ? 2 * bytes / weight->experts * weight->cached : bytes;
}

static size_t (*weight_bytes)(const sb_weight *weight);

/* A layer's experts take 816 KiB, and the driver 768 MiB. */
static double share_within(uint32_t kibibytes, samebits_device_options options) {
    options.name = "cpu,cpu";
    options.memory = ((uint64_t)768 << 20) + ((uint64_t)kibibytes << 10);
    samebits_device *device = open_list(options);
    sb_backend streaming = *cpu;
    streaming.stream = never_stream;
    streaming.weight_bytes = weight_bytes;
    device->backend = &streaming;
    device->traits.is_gpu = true;
    notice[0] = 0;
    samebits_file *file;
    samebits_model *model = load(device, &file);
    samebits_model_info info = {.size = sizeof info};
    samebits_model_get_info(model, &info);
    samebits_model_free(model);
    samebits_file_close(file);
    samebits_device_close(device);
    return info.gpu_share;
}

static void expect_notice(const char *start, const char *end) {
    if (strncmp(notice, start, strlen(start)) != 0 || strcmp(notice + strlen(notice) - strlen(end), end) != 0)
        fail_msg("\"%s\" is not \"%s ... %s\"", notice, start, end);
}

static void the_cache_gets_the_room_that_is_left(void **state) {
    assert_true(share_within(9000, (samebits_device_options){0}) == 1 && !notice[0]);
    assert_float_equal(share_within(5000, (samebits_device_options){0}), 6.0 / 16, 0.03);
    expect_notice("placed 8 layers and the experts of 0", "keeps each layer's 6 busiest");
    share_within(5000, (samebits_device_options){.expert_cache = 2});
    expect_notice("placed 8 layers and the experts of 0", "keeps each layer's 2 busiest");
    assert_float_equal(share_within(5000, (samebits_device_options){.expert_cache = UINT32_MAX}), 2.0 / 8,
                       0.03);
    expect_notice("placed 8 layers and the experts of 2", "stream the CPU's experts");
    share_within(5000, (samebits_device_options){.cpu_moe_layers = UINT32_MAX});
    expect_notice("placed 8 layers and the experts of 0", "stream the CPU's experts");
    share_within(1500, (samebits_device_options){0});
    expect_notice("placed 8 layers and the experts of 1", "MiB)");
}

static void the_cache_counts_experts_as_they_are_streamed(void **state) {
    weight_bytes = grows_when_streamed;
    share_within(2 * 5000, (samebits_device_options){.cpu_moe_layers = UINT32_MAX, .expert_cache = 15});
    weight_bytes = NULL;
    expect_notice("placed 8 layers and the experts of 0", "keeps each layer's 8 busiest");
}

/* Chooses the experts from `first` on in turn, and returns how many swaps that takes. */
static uint32_t choose(sb_expert_cache *cache, uint32_t first, uint32_t count) {
    uint32_t swaps = 0, admitted, evicted;
    for (uint32_t step = 0; step < 1000; step++) {
        swaps += sb_expert_cache_swap(cache, &admitted, &evicted);
        sb_expert_cache_count(cache, first + step % count);
    }
    return swaps;
}

static void the_cache_follows_the_busiest_experts(void **state) {
    sb_expert_cache cache;
    sb_expert_cache_start(&cache, 16, 4);
    assert_int_equal(choose(&cache, 0, 16), 0);
    for (uint32_t first = 12; first; first -= 4) {
        assert_int_equal(choose(&cache, first, 4), 4);
        for (uint32_t i = 0; i < 16; i++)
            assert_int_equal(cache.holds[i], i >= first && i < first + 4);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_step_starts_before_the_one_before_it_ends),
                                       cmocka_unit_test(the_cache_gets_the_room_that_is_left),
                                       cmocka_unit_test(the_cache_counts_experts_as_they_are_streamed),
                                       cmocka_unit_test(the_cache_follows_the_busiest_experts)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
