/* The list of layouts: its lines are consistent, the checker reaches each, and a lacking one is refused. */
#include "num/half.h"
#include "quant/panels.h"
#include "quant/random.h"
#include "unit.h"

#define LAYOUT(name, ...) SB_LAYOUT_##name,
static const sb_layout layouts[] = {SB_LAYOUTS(LAYOUT)};

static void each_line_fits_its_word(void **state) {
    (void)state;
#define CHECK_LINE(name, scaling, bits, properties)                                                          \
    assert_int_equal(SB_SCALING(SB_LAYOUT_##name), scaling);                                                 \
    assert_int_equal(SB_CODE_BITS(SB_LAYOUT_##name), bits);                                                  \
    assert_int_equal(SB_PROPERTIES(SB_LAYOUT_##name), properties);
    SB_LAYOUTS(CHECK_LINE)
}

static void each_layout_scales_and_codes_in_one_way(void **state) {
    (void)state;
    for (size_t i = 0; i < SB_COUNT(layouts); i++) {
        const uint32_t scales =
            layouts[i] & (SB_BLOCK_SCALES | SB_SPAN_SCALES | SB_ROW_SCALES | SB_WIDE_GROUPS);
        const uint32_t codes =
            layouts[i] & (SB_UNSIGNED_CODES | SB_SIGNED_CODES | SB_TABLE_CODES | SB_CODEBOOK);
        assert_int_equal(__builtin_popcount(scales), 1);
        assert_int_equal(__builtin_popcount(codes), scales != SB_WIDE_GROUPS);
    }
}

static void a_scaling_numbers_one_set_of_properties(void **state) {
    (void)state;
    for (size_t i = 0; i < SB_COUNT(layouts); i++) {
        for (size_t j = 0; j < i; j++) {
            assert_int_not_equal(layouts[i], layouts[j]);
            assert_int_equal(SB_SCALING(layouts[i]) == SB_SCALING(layouts[j]),
                             SB_PROPERTIES(layouts[i]) == SB_PROPERTIES(layouts[j]));
        }
    }
}

/* The checker goes through the encodings, so it would miss the kernels of a layout that has none. */
static void layouts_and_encodings_cover_each_other(void **state) {
    (void)state;
    bool used[SB_COUNT(layouts)] = {0};
    for (size_t index = 0; sb_encoding_at(index); index++) {
        size_t i = 0;
        while (i < SB_COUNT(layouts) && layouts[i] != sb_encoding_at(index)->layout)
            i++;
        assert_true(i < SB_COUNT(layouts));
        used[i] = true;
    }
    for (size_t i = 0; i < SB_COUNT(layouts); i++)
        assert_true(used[i]);
}

static void a_device_refuses_a_later_property_by_the_encodings_name(void **state) {
    (void)state;
    sb_encoding later = sb_encoding_q4_0;
    later.name = "Q4_LATER";
    later.layout |= 1U << 30;
    static const uint8_t block[18];
    const sb_matrix matrix = sb_matrix_of(&later, 1, SB_BLOCK, block);
    sb_panels panels;
    sb_error error;
    assert_int_equal(sb_panels_describe(&matrix, false, (sb_panel_form){.rows = 16}, &panels, &error),
                     SAMEBITS_ERROR_UNSUPPORTED);
    assert_non_null(strstr(error.message, "the cpu device has no kernels for Q4_LATER weights"));
    assert_int_equal(sb_require_layout(&later, SB_CORE_PROPERTIES | 1U << 30, "cpu", &error), SAMEBITS_OK);
}

static void wide_halves_are_the_wide_codes(void **state) {
    (void)state;
    enum { ROWS = 40, COLUMNS = SB_WIDE_GROUP + 5 };
    static uint8_t memory[sizeof(float) * ROWS * COLUMNS];
    for (sb_weight_kind kind = SB_WEIGHTS_ORDINARY; kind <= SB_WEIGHTS_DAMAGED; kind++) {
        sb_random random = 1;
        const sb_matrix matrix = sb_random_matrix(&random, &sb_encoding_f32, ROWS, COLUMNS, kind, memory);
        for (uint32_t group = 0; group < 2 * ROWS; group++) {
            int16_t codes[SB_WIDE_GROUP];
            uint16_t halves[SB_WIDE_GROUP];
            assert_int_equal(sb_bits(sb_matrix_wide_halves(&matrix, group / 2, group % 2, halves)),
                             sb_bits(sb_matrix_wide_group(&matrix, group / 2, group % 2, codes)));
            for (size_t i = 0; i < SB_WIDE_GROUP; i++)
                assert_int_equal(halves[i], sb_to_half(codes[i]));
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_line_fits_its_word),
        cmocka_unit_test(each_layout_scales_and_codes_in_one_way),
        cmocka_unit_test(a_scaling_numbers_one_set_of_properties),
        cmocka_unit_test(layouts_and_encodings_cover_each_other),
        cmocka_unit_test(a_device_refuses_a_later_property_by_the_encodings_name),
        cmocka_unit_test(wide_halves_are_the_wide_codes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
