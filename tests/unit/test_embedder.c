/* The embedder through the public interface, on token ids. */
#include "base/sizes.h"
#include "samebits.h"
#include "unit.h"

#include <string.h>

enum { WIDTH = 256, LIMIT = 150, VOCABULARY = 515, TEXTS = 45 };

static samebits_file *file;
static samebits_device *device;
static samebits_model *model;
static int32_t tokens[LIMIT + TEXTS];

static int open_model(void **state) {
    (void)state;
    for (size_t i = 0; i < SB_COUNT(tokens); i++)
        tokens[i] = (int32_t)(i * 37 % VOCABULARY);
    return samebits_file_synthesize("tiny-bert", "mixed", 1, &file, NULL) ||
           samebits_device_open(NULL, &device, NULL) || samebits_model_load(file, device, &model, NULL);
}

static int close_model(void **state) {
    (void)state;
    samebits_model_free(model);
    samebits_device_close(device);
    samebits_file_close(file);
    return 0;
}

static samebits_embedder *create(uint32_t batch_rows) {
    const samebits_embedder_options options = {
        .size = sizeof options, .max_tokens = LIMIT, .batch_rows = batch_rows};
    samebits_embedder *embedder = NULL;
    assert_int_equal(samebits_embedder_create(model, &options, &embedder, NULL), SAMEBITS_OK);
    return embedder;
}

/* The short texts at the end run out of pages before rows. */
static void any_packing_gives_the_bits_of_a_text_alone(void **state) {
    (void)state;
    static const size_t lengths[] = {1, 0, 64, 65, 3, LIMIT, 63, 0, 128, 17};
    static const uint32_t batches[] = {1, 64, 100, 0};
    static float alone[TEXTS][WIDTH], together[TEXTS][WIDTH];
    static const float zeros[WIDTH];
    samebits_embed_input inputs[TEXTS];
    samebits_embedder *growing = create(0);
    for (size_t i = 0; i < TEXTS; i++) {
        const size_t length = i < SB_COUNT(lengths) ? lengths[i] : 1 + i % 2;
        inputs[i] = (samebits_embed_input){tokens + i, length, i % 3 ? 0 : length / 2, 0};
        assert_int_equal(samebits_embedder_run(growing, &inputs[i], 1, alone[i], NULL), SAMEBITS_OK);
        assert_int_equal(memcmp((const void *)alone[i], (const void *)zeros, sizeof zeros) == 0, length == 0);
    }
    samebits_embedder_free(growing);
    for (size_t i = 0; i < SB_COUNT(batches); i++) {
        samebits_embedder *embedder = create(batches[i]);
        memset(together, 1, sizeof together);
        assert_int_equal(samebits_embedder_run(embedder, inputs, TEXTS, together[0], NULL), SAMEBITS_OK);
        assert_memory_equal(together, alone, sizeof alone);
        samebits_embedder_free(embedder);
    }
}

static void a_bad_input_is_named_and_the_embedder_goes_on(void **state) {
    (void)state;
    const struct {
        samebits_embed_input input;
        const char *words;
    } faults[] = {{{tokens, LIMIT + 1, 0, 0}, "input 1 has 151 tokens but the limit is 150"},
                  {{&(int32_t){VOCABULARY}, 1, 0, 0}, "unknown token id 515"},
                  {{&(int32_t){-1}, 1, 0, 0}, "unknown token id -1"},
                  {{NULL, 1, 0, 0}, "NULL"}};
    samebits_embedder *embedder = create(0);
    float vectors[2 * WIDTH];
    for (size_t i = 0; i < SB_COUNT(faults); i++) {
        const samebits_embed_input inputs[] = {{tokens, 2, 0, 0}, faults[i].input};
        samebits_error error;
        assert_int_equal(samebits_embedder_run(embedder, inputs, 2, vectors, &error),
                         SAMEBITS_ERROR_ARGUMENT);
        assert_non_null(strstr(error.message, faults[i].words));
        assert_int_equal(samebits_embedder_run(embedder, inputs, 1, vectors, NULL), SAMEBITS_OK);
    }
    assert_int_equal(samebits_embedder_run(embedder, NULL, 0, NULL, NULL), SAMEBITS_OK);
    samebits_embedder_free(embedder);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_packing_gives_the_bits_of_a_text_alone),
                                       cmocka_unit_test(a_bad_input_is_named_and_the_embedder_goes_on)};
    return cmocka_run_group_tests(tests, open_model, close_model);
}
