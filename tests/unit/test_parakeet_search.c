/* Parakeet's searches, on a device whose results end where readable memory does. */
#include "backend/backends.h"
#include "backend/scalar/ops.h"
#include "base/memory.h"
#include "model/families/parakeet/synthetic.h"
#include "model/families/parakeet/transcribe.h"
#include "model/family.h"
#include "unit.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { ROOM = 1 << 20, SAMPLES = SB_SPEECH_RATE / 2 };

static uint8_t *fence;

static sb_status read_up_to_fence(void *executable, sb_id buffer, uint32_t rows, const void **data,
                                  sb_error *error) {
    const sb_program *program = ((const sb_scalar_executable *)executable)->program;
    const size_t bytes = (size_t)rows * sb_buffer_of(program, buffer)->stride * sizeof(float);
    assert_true(bytes <= ROOM);
    SB_TRY(sb_backend_scalar.read(executable, buffer, rows, data, error));
    *data = memcpy(fence - bytes, *data, bytes);
    return SAMEBITS_OK;
}

/* A vocabulary of 32 leaves its rows of logits no padding. */
static void a_transducer_without_durations_reads_only_its_logits(void **state) {
    (void)state;
    const sb_parakeet_sizes sizes = {16, 8, 1, 32, 2, 64, 9, false, false, 32, 31, 1, 32, 32, 2, 0, {0}, 0};
    uint8_t *pages = sb_allocate_pages((size_t)2 * ROOM, SB_PAGES_SPARSE, NULL);
    assert_non_null(pages);
    fence = pages + ROOM;
    assert_int_equal(mprotect(fence, ROOM, PROT_NONE), 0);
    sb_backend fenced = sb_backend_scalar;
    fenced.read = read_up_to_fence;
    sb_device device = {.backend = &fenced, .threads = 1};

    static float samples[SAMPLES];
    sb_random random = 1;
    for (size_t i = 0; i < SAMPLES; i++)
        samples[i] = 0.1f * sb_random_normal(&random);
    const samebits_recording_options options = {0};
    sb_speech_window window = {.samples = samples, .sample_count = SAMPLES, .options = &options};
    sb_speech_times times = {0};
    sb_source *source = NULL;
    void *model = NULL;
    OK(sb_source_create("transducer", &source, NULL));
    OK(sb_parakeet_synthesize_sizes(source, &sizes, &sb_encoding_f16, random, NULL));
    const sb_speech_family *family = sb_family_of(source)->speech;
    OK(family->open(source, &device, 1, &model, NULL));
    OK(family->transcribe(model, &(sb_speech_batch){&window, 1, NULL}, &times, NULL));
    assert_false(window.result.not_finite);
    assert_true(times.decoder_steps >= SAMPLES / SB_MEL_HOP / SB_PARAKEET_SUBSAMPLING);

    free(window.result.tokens);
    family->close(model);
    sb_source_free(source);
    sb_free_pages(pages, (size_t)2 * ROOM);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_transducer_without_durations_reads_only_its_logits)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
