/* Checks the norm op, as RMS norm and as layer norm, and clamps. */
#include "check/case.h"

#include "base/sizes.h"

static void check_norms(sb_checker *checker, uint32_t width, sb_row_kind kind, const char *name) {
    sb_case check;
    if (!sb_case_begin(&check, checker, 35, 0, "norms width=%u%s", width, name))
        return;
    const sb_id rows = sb_case_rows(&check, width, kind),
                residual = sb_case_rows(&check, width, SB_ROWS_UNEVEN);
    const sb_id weight = sb_case_vector(&check, width), bias = sb_case_vector(&check, width);
    sb_normalize_rows(
        &check.builder,
        (sb_norm_op){.input = rows, .norm = {SB_NORM_RMS, 1e-6f, weight, SB_NONE}, .residual = residual});
    sb_normalize_rows(&check.builder,
                      (sb_norm_op){.input = rows, .norm = {SB_NORM_LAYER, 1e-12f, weight, bias}});
    sb_activate_rows(&check.builder,
                     (sb_activate_op){rows, SB_GELU_TANH, residual, .lowest = -0.5f, .highest = 2});
    if (width == 1152)
        sb_normalize_rows(&check.builder,
                          (sb_norm_op){rows, {SB_NORM_LAYER, 1e-6f, weight, bias}, residual, .streams = 16});
    sb_case_compare_and_end(&check, SB_COUNTS(1, 35, 2));
}

void sb_check_norm(sb_checker *checker) {
    static const uint32_t widths[] = {1, 173, 1024, 1152, 5376};
    for (size_t i = 0; i < SB_COUNT(widths); i++)
        check_norms(checker, widths[i], SB_ROWS_OUTLIERS, "");
    check_norms(checker, 576, SB_ROWS_EXTREME, " extreme");
    check_norms(checker, 576, SB_ROWS_SMALL, " tiny");
    check_norms(checker, 576, SB_ROWS_OVERFLOW, " overflow");
}
