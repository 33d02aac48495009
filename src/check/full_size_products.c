/* Runs the products of a model that is too large to run whole. In steps of 2 to 8 rows, each row must have
 * the bits that it has alone. */
#include "check/cases/product.h"
#include "check/golden.h"

#include "base/sizes.h"

#define ROWS 8U

static const sb_golden_case cases[] = {
    {"deepseek-v4", "f16", 0xfb63c80fce9f2f1fU, sb_deepseek_v4_products},
    {"deepseek-v4", "q8_0", 0xdbafa8e687c37f33U, sb_deepseek_v4_products},
};

/* A row's number alone decides its values. */
static sb_status write_rows(sb_case *check, sb_id buffer, uint32_t first, uint32_t count) {
    const sb_buffer *input = sb_buffer_of(&check->runner.program, buffer);
    float *values = sb_case_allocate(check, count, input->stride * sizeof *values);
    SB_TRY_MEMORY(values);
    for (uint32_t i = 0; i < count; i++)
        sb_fill_row(&(sb_random){buffer * ROWS + first + i}, SB_ROWS_OUTLIERS, first + i, 0, input->width,
                    values + (size_t)i * input->stride);
    return sb_runner_write(&check->runner, buffer, count, values, &check->error);
}

/* Runs the rows from `first` on in one step, and gives a hash of each one's results. */
static sb_status run_rows(sb_case *check, sb_id result, uint32_t first, uint32_t count, uint64_t *hashes) {
    sb_case_next_step(check);
    sb_case_add_rows(check, 0, 0, count);
    SB_TRY(sb_case_prepare(check));
    for (uint32_t i = 0; i < check->input_count; i++)
        SB_TRY(write_rows(check, check->inputs[i].buffer, first, count));
    SB_TRY(sb_runner_run(&check->runner, 0, SB_LAST_OP, &check->error));
    const sb_buffer *output = sb_buffer_of(&check->runner.program, result);
    const uint32_t parts = SB_MAX(output->choices, 1);
    sb_row_view view;
    SB_TRY(sb_runner_view(&check->runner, result, count * parts, &view, &check->error));
    for (uint32_t i = 0; i < count * parts; i++)
        hashes[i / parts] = sb_check_hash(i % parts ? hashes[i / parts] : SB_CHECK_HASH_START,
                                          sb_view_row(view, i), output->width * sizeof(float));
    return SAMEBITS_OK;
}

static sb_status run_product(sb_golden_run *run, sb_case *check, sb_product_shape shape) {
    shape.experts = SB_MIN(shape.experts, SB_FEW_EXPERTS);
    const sb_id result = sb_case_products(check, sb_encoding_named(run->wanted->type), shape, 1);
    uint64_t alone[ROWS] = {0}, together[ROWS] = {0};
    for (uint32_t row = 0; row < ROWS; row++)
        SB_TRY(run_rows(check, result, row, 1, &alone[row]));
    sb_golden_add(run, alone, sizeof alone);
    for (uint32_t count = 2; count <= ROWS; count++) {
        SB_TRY(run_rows(check, result, ROWS - count, count, together));
        if (memcmp(together, alone + ROWS - count, count * sizeof *alone) != 0)
            return SB_FAIL(&check->error, DEVICE, "a row among %u has other bits than it has alone", count);
    }
    return SAMEBITS_OK;
}

static sb_status run_products(sb_golden_run *run) {
    for (const sb_product_shape *shape = run->wanted->sizes; shape->name; shape++) {
        sb_case check;
        sb_case_start(&check, run->checker, ROWS, 0, shape->name);
        const sb_status status = run_product(run, &check, *shape);
        if (status != SAMEBITS_OK) {
            *run->error = check.error;
            sb_error_prefix(run->error, "%s", shape->name);
        }
        sb_case_release(&check);
        SB_TRY(status);
    }
    return SAMEBITS_OK;
}

const sb_golden_job sb_full_size_products = {cases, SB_COUNT(cases), .run = run_products};
