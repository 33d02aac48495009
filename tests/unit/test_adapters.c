/* A step does no work for the LoRA adapters that its rows do not use. */
#include "base/fpu.h"
#include "check/golden.h"
#include "program/adapters.h"
#include "program/host_memory.h"
#include "tiny_llama.h"

enum { ADAPTERS = 3 };

/* The device's back end, which also notes the adapters that a step would run. */
static sb_backend watched;
static const sb_backend *plain;
static sb_adapter_set running, idle_in_first;

static sb_status run(void *executable, const sb_step *step, size_t first_op, size_t end_op, sb_error *error) {
    const sb_program *program = ((const sb_host_memory *)executable)->program;
    sb_adapted_ops ops;
    for (size_t index = first_op; index < end_op; index++) {
        if (!sb_find_adapted_ops(program, index, end_op, step->idle_adapters, &ops))
            continue;
        for (uint32_t product = 0; product < ops.own[1].matmul.count; product++)
            for (uint32_t i = 0; i < ops.products[product].up_count; i++)
                running |= ops.products[product].ups[i]->adapters;
    }
    idle_in_first = step->sequences[0].idle_adapters;
    return plain->run(executable, step, first_op, end_op, error);
}

static int set_up(void **state) {
    (void)state;
    OK(samebits_file_synthesize("tiny-llama", "q8_0", 1, &file, NULL));
    OK(samebits_device_open(&(samebits_device_options){sizeof(samebits_device_options), .name = "cpu"},
                            &device, NULL));
    plain = device->backend;
    watched = *plain;
    watched.run = run;
    device->backend = &watched;
    OK(samebits_model_load(file, device, &model, NULL));
    for (uint32_t i = 0; i < ADAPTERS; i++)
        SB_WITH_DEFAULT_FPU(OK(sb_check_add_lora(model, 4 + i, 1, NULL)));
    return 0;
}

static void run_together(const float first[ADAPTERS], const float second[ADAPTERS]) {
    samebits_session *session = open_session_of(64, (samebits_session_options){.sequences = 2});
    for (size_t i = 0; i < 2; i++) {
        const samebits_request request = {.size = sizeof request,
                                          .tokens = (const int32_t[]){1, 2},
                                          .token_count = 2,
                                          .max_new_tokens = 1,
                                          .lora_scales = i ? second : first,
                                          .lora_scale_count = ADAPTERS};
        samebits_sequence *sequence;
        OK(samebits_session_submit(session, &request, &sequence, NULL));
    }
    running = 0;
    drain(session);
    samebits_session_free(session);
}

static void only_the_adapters_in_use_run(void **state) {
    (void)state;
    run_together((float[]){0, 0, 0}, (float[]){0, -0.0f, 0});
    assert_int_equal(running, 0);
    run_together((float[]){0.5f, 0, 0}, (float[]){0, 0, -1});
    assert_int_equal(running, 1 | 4);
    assert_int_equal(idle_in_first, 2 | 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_the_adapters_in_use_run)};
    return cmocka_run_group_tests(tests, set_up, free_tiny_llama);
}
