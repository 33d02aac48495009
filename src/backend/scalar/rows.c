/* The ops that treat one row at a time. */
#include "backend/scalar/ops.h"
#include "base/sizes.h"
#include "num/norm.h"
#include "program/epilogue.h"
#include "program/pooling.h"

void sb_scalar_add(const sb_scalar_executable *executable, sb_id addend, uint32_t row, float *values) {
    for (uint32_t i = 0; addend && i < sb_buffer_of(executable->program, addend)->width; i++)
        values[i] = sb_flush(values[i] + sb_scalar_row(executable, addend, row)[i]);
}

void sb_scalar_gather(const sb_scalar_executable *executable, const sb_gather_op *op, const sb_step *step) {
    const sb_matrix *table = &sb_weight_of(executable->program->weights, op->table)->matrix;
    for (uint32_t row = 0; row < step->rows; row++) {
        float *output = sb_scalar_row(executable, op->output, row);
        sb_matrix_gather(table, sb_table_row(op, step, row), output);
        for (uint32_t i = 0; i < table->columns; i++)
            output[i] = sb_flush(output[i] * op->scale);
        sb_scalar_add(executable, op->addend, row, output);
    }
}

/* Normalises the part of a row from column `first` on, with its part of the weights. */
static void normalize_part(const sb_weights *weights, const sb_norm *norm, uint32_t first, uint32_t width,
                           float *row) {
    float *values = row + first;
    if (norm->kind == SB_NORM_NONE)
        return;
    if (norm->kind == SB_NORM_LAYER) {
        float lanes[SB_NORM_LANES] = {0};
        for (uint32_t i = 0; i < width; i++)
            lanes[i % SB_NORM_LANES] += values[i];
        const float mean = sb_mean(sb_tree_sum(lanes, SB_NORM_LANES), width);
        for (uint32_t i = 0; i < width; i++)
            values[i] = sb_flush(values[i] - mean);
    }
    float lanes[SB_NORM_LANES] = {0};
    for (uint32_t i = 0; i < width; i++)
        lanes[i % SB_NORM_LANES] = sb_fma(values[i], values[i], lanes[i % SB_NORM_LANES]);
    const float factor = sb_norm_factor(sb_tree_sum(lanes, SB_NORM_LANES), width, norm->epsilon);
    const float *weight = sb_vector_of(weights, norm->weight), *bias = sb_vector_of(weights, norm->bias);
    for (uint32_t i = 0; i < width; i++)
        values[i] = sb_normalize(values[i], factor, weight[first + i], bias ? bias[first + i] : 0.0f);
}

void sb_scalar_normalize(const sb_weights *weights, const sb_norm *norm, uint32_t width, float *values) {
    normalize_part(weights, norm, 0, width, values);
}

void sb_scalar_norm(const sb_scalar_executable *executable, const sb_norm_op *op, const sb_step *step) {
    const sb_buffer *shape = sb_buffer_of(executable->program, op->output);
    const uint32_t width = shape->width, part = width / SB_MAX(op->streams, 1);
    for (uint32_t row = 0; row < sb_live_rows(step, shape); row++) {
        float *output = sb_scalar_row(executable, op->output, row);
        memcpy(output, sb_scalar_row(executable, op->input, row), width * sizeof *output);
        for (uint32_t first = 0; first < width; first += part)
            normalize_part(executable->program->weights, &op->norm, first, part, output);
        sb_scalar_add(executable, op->residual, row, output);
    }
}

void sb_scalar_activate(const sb_scalar_executable *executable, const sb_activate_op *op,
                        const sb_step *step) {
    const sb_buffer *shape = sb_buffer_of(executable->program, op->output);
    for (uint32_t row = 0; row < sb_live_rows(step, shape); row++) {
        const float *input = sb_scalar_row(executable, op->input, row);
        float *output = sb_scalar_row(executable, op->output, row);
        for (uint32_t i = 0; i < shape->width; i++)
            output[i] = sb_activate(op->activation, sb_clamp(sb_flush(input[i]), op->lowest, op->highest));
        sb_scalar_add(executable, op->residual, row, output);
    }
}

void sb_scalar_pick(const sb_scalar_executable *executable, const sb_pick_op *op, const sb_step *step) {
    const uint32_t width = sb_buffer_of(executable->program, op->output)->width;
    for (uint32_t row = 0; row < step->rows; row++) {
        const int32_t token = step->tokens[row];
        const float *source = sb_scalar_row(executable, token >= 0 ? op->first : op->second,
                                            (uint32_t)(token >= 0 ? token : -1 - token));
        float *output = sb_scalar_row(executable, op->output, row);
        for (uint32_t i = 0; i < width; i++)
            output[i] = sb_flush(source[i]);
    }
}

static void encode(sb_operand kind, const float *values, uint32_t width, sb_scalar_operand operand) {
    const uint32_t group = sb_operand_group(kind);
    memset(operand.codes, 0, sb_scalar_operand_bytes(kind, 1, width));
    for (uint32_t first = 0; first < width; first += group) {
        const uint32_t count = SB_MIN(group, width - first);
        operand.scales[first / group] =
            kind == SB_OPERAND_WIDE
                ? sb_encode_wide(values + first, count, operand.codes + first)
                : sb_encode_peak(values + first, count, SB_NARROW_TOP, operand.codes + first);
    }
}

void sb_scalar_quantize(const sb_scalar_executable *executable, const sb_quantize_op *op,
                        const sb_step *step) {
    const sb_buffer *output = sb_buffer_of(executable->program, op->output);
    const uint32_t copies = sb_row_copies(executable->program, op);
    float *values = executable->scratch;
    for (uint32_t row = 0; row < sb_live_rows(step, output); row++) {
        const uint32_t source = op->input.outputs_only ? step->output_rows[row] : row / copies;
        memcpy(values, sb_scalar_row(executable, op->input.rows, source), output->width * sizeof *values);
        if (op->input.gate) {
            const float *gate = sb_scalar_row(executable, op->input.gate, source);
            for (uint32_t i = 0; i < output->width; i++)
                values[i] *= gate[i];
        }
        sb_scalar_normalize(executable->program->weights, &op->input.norm, output->width, values);
        const float *column_scales = sb_vector_of(executable->program->weights, op->column_scales);
        for (uint32_t i = 0; column_scales && i < output->width; i++)
            values[i] *= column_scales[i];
        const sb_scalar_operand operand = sb_scalar_operand_row(executable, op->output, row);
        encode(output->operand, values, output->width, operand);
        if (!op->remainder)
            continue;
        for (uint32_t i = 0; i < output->width; i++)
            values[i] = sb_fma(-(float)operand.codes[i],
                               operand.scales[i / sb_operand_group(output->operand)], values[i]);
        encode(output->operand, values, output->width, operand);
    }
}

void sb_scalar_pool(const sb_scalar_executable *executable, const sb_pool_op *op, const sb_step *step) {
    const sb_buffer *input = sb_buffer_of(executable->program, op->input);
    for (uint32_t output = 0; output < step->outputs; output++) {
        const uint32_t row = step->output_rows[output];
        const float *last = sb_scalar_row(executable, op->input, row);
        float *pooled = sb_scalar_row(executable, op->output, output);
        for (uint32_t i = 0; i < input->width; i++)
            pooled[i] = sb_pool_column(op->pooling, last + i, input->stride, step->positions[row]);
    }
}

static int32_t first_largest(const float *values, uint32_t width) {
    uint32_t best = 0;
    for (uint32_t i = 0; i < width; i++) {
        if (!sb_is_finite(values[i]))
            return -1;
        if (values[i] > values[best])
            best = i;
    }
    return (int32_t)best;
}

void sb_scalar_argmax(const sb_scalar_executable *executable, const sb_argmax_op *op, const sb_step *step) {
    const sb_buffer *input = sb_buffer_of(executable->program, op->input);
    for (uint32_t row = 0; row < sb_live_rows(step, input); row++) {
        const int32_t best = first_largest(sb_scalar_row(executable, op->input, row), input->width);
        memcpy(sb_scalar_row(executable, op->output, row), &best, sizeof best);
    }
}
