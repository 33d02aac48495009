/* The ops that treat one row at a time: norms, quantizing, mixing and argmax. Part of kernels_body.h. */

#define SPAN_VECTORS (SB_SPAN / SB_LANES)
#define NORM_VECTORS (SB_NORM_LANES / SB_LANES)

/* A norm finds these in its first passes over a row. */
typedef struct row_moments {
    float mean;
    float factor;
} row_moments;

SB_SPECIALISED sb_floats within_row(sb_floats values, size_t column, size_t width) {
    return column + SB_LANES <= width ? values : sb_v_keep_first(values, (int32_t)(width - column));
}

SB_SPECIALISED sb_floats centred(const sb_quantize_task *task, size_t column, float mean) {
    const sb_floats values = sb_v_load(task->values + column);
    return task->norm == SB_NORM_LAYER ? sb_v_flush(values - mean) : values;
}

/* Lanes past the width would hold zeros, which change no sum. */
static float sum_lanes(sb_floats *lanes, size_t width) {
    size_t count = SB_MIN(NORM_VECTORS, SB_DIVIDE_UP(width, SB_LANES));
    for (size_t half = NORM_VECTORS / 2; half; count = SB_MIN(count, half), half /= 2)
        for (size_t i = half; i < count; i++)
            lanes[i - half] += lanes[i];
    return sb_v_tree_sum(lanes, 1);
}

SB_SPECIALISED float sum_row(sb_quantize_task row, bool squares, float mean) {
    sb_floats lanes[NORM_VECTORS];
    size_t column = 0;
    do {
        const sb_floats values = within_row(
            squares ? centred(&row, column, mean) : sb_v_load(row.values + column), column, row.width);
        sb_floats *lane = &lanes[column / SB_LANES % NORM_VECTORS];
        const sb_floats earlier = column < SB_NORM_LANES ? sb_v_splat(0.0f) : *lane;
        *lane = squares ? sb_v_fma(values, values, earlier) : earlier + values;
    } while ((column += SB_LANES) < row.width);
    return sum_lanes(lanes, row.width);
}

static row_moments measure_row(const sb_quantize_task *task) {
    const float mean = task->norm == SB_NORM_LAYER ? sb_mean(sum_row(*task, false, 0.0f), task->width) : 0.0f;
    return (row_moments){mean, sb_norm_factor(sum_row(*task, true, mean), task->width, task->epsilon)};
}

SB_SPECIALISED size_t span_vectors(size_t first, size_t width) {
    return SB_MIN(SPAN_VECTORS, SB_DIVIDE_UP(width - first, SB_LANES));
}

static void prepare_span(const sb_quantize_task *task, row_moments moments, size_t first, sb_floats *span) {
    const sb_quantize_task row = *task;
    const size_t count = span_vectors(first, row.width);
    if (row.gate) {
        for (size_t i = 0, column = first; i < count; i++, column += SB_LANES)
            span[i] = sb_v_load(row.values + column) * sb_v_load(row.gate + column);
    } else if (row.norm == SB_NORM_NONE) {
        for (size_t i = 0, column = first; i < count; i++, column += SB_LANES)
            span[i] = sb_v_load(row.values + column);
    } else {
        for (size_t i = 0, column = first; i < count; i++, column += SB_LANES)
            span[i] = sb_v_normalize(centred(&row, column, moments.mean), sb_v_splat(moments.factor),
                                     sb_v_load(row.weight + column),
                                     row.bias ? sb_v_load(row.bias + column) : sb_v_splat(0.0f));
    }
    for (size_t i = 0; row.column_scales && i < count; i++)
        span[i] *= sb_v_load(row.column_scales + first + i * SB_LANES);
    span[count - 1] = within_row(span[count - 1], first + (count - 1) * SB_LANES, row.width);
    if (count < SPAN_VECTORS)
        memset(span + count, 0, (SPAN_VECTORS - count) * sizeof *span);
}

SB_SPECIALISED void encode_peaks(const sb_floats *values, size_t groups, int16_t *codes, float *scales) {
    const size_t count = SPAN_VECTORS / groups;
    group_scales found;
    find_peak_scales(values, groups, count, SB_NARROW_TOP, &found);
    for (size_t i = 0; i < groups; i++)
        write_codes(values + i * count, count, found.inverses[i], false, codes + i * count * SB_LANES);
    memcpy(scales, found.scales, groups * sizeof *scales);
}

static void find_narrow_codes(sb_operand operand, const sb_floats *values, int16_t *codes,
                              narrow_span *span) {
    if (operand == SB_OPERAND_NARROW_BLOCK)
        encode_peaks(values, SB_SPAN_BLOCKS, codes, span->scales);
    else
        encode_peaks(values, 1, codes, &span->scale);
}

static void keep_remainder(sb_operand operand, sb_floats *values) {
    _Alignas(sb_words) int16_t codes[SB_SPAN];
    narrow_span span;
    float negated[SB_SPAN];
    find_narrow_codes(operand, values, codes, &span);
    for (size_t i = 0; i < SB_SPAN; i++)
        negated[i] = -(float)codes[i];
    for (size_t i = 0; i < SPAN_VECTORS; i++) {
        const float scale =
            operand == SB_OPERAND_NARROW_BLOCK ? span.scales[i * SB_LANES / SB_BLOCK] : span.scale;
        values[i] = sb_v_fma(sb_v_load(negated + i * SB_LANES), sb_v_splat(scale), values[i]);
    }
}

static void encode_narrow_span(sb_operand operand, const sb_floats *values, narrow_span *span) {
    _Alignas(sb_words) int16_t codes[SB_SPAN];
    find_narrow_codes(operand, values, codes, span);
    for (size_t i = 0; i < SB_SPAN; i += PANEL_ROWS)
        sb_v_store_bytes(span->bytes + i, sb_v_load_words(codes + i));
    complete_span(operand, codes, span);
}

static void quantize_narrow(const sb_quantize_task *task, row_moments moments) {
    narrow_span *spans = task->output;
    for (size_t first = 0; first < task->width; first += SB_SPAN, spans += task->step_tokens) {
        sb_floats values[SPAN_VECTORS];
        prepare_span(task, moments, first, values);
        if (task->remainder)
            keep_remainder(task->operand, values);
        encode_narrow_span(task->operand, values, spans + task->tokens[0]);
        for (size_t copy = 1; copy < task->copies; copy++)
            spans[task->tokens[copy]] = spans[task->tokens[0]];
    }
}

/* A span's second group is left as it was if it lies past the width, where nothing reads it. */
static void quantize_wide(const sb_quantize_task *task, row_moments moments) {
    const size_t count = SB_WIDE_GROUP / SB_LANES, total = SB_DIVIDE_UP(task->width, SB_WIDE_GROUP);
    wide_span *output = task->wide_copy ? task->wide_copy : task->output;
    for (size_t first = 0; first < total; first += SB_BATCH_GROUPS) {
        const size_t groups = SB_MIN(SB_BATCH_GROUPS, total - first);
        sb_floats values[BATCH_VECTORS];
        for (size_t i = 0; i < groups; i += 2) {
            prepare_span(task, moments, (first + i) * SB_WIDE_GROUP, values + i * count);
            if (task->wide_copy)
                encode_narrow_span(task->operand, values + i * count,
                                   (narrow_span *)task->output + (first + i) / 2 * task->step_tokens +
                                       task->tokens[0]);
        }
        group_scales found;
        find_wide_scales(values, groups, count, &found);
        for (size_t i = 0; i < groups; i++) {
            wide_span *spans = output + (first + i) / 2 * task->step_tokens;
            for (size_t copy = 0; copy < task->copies; copy++) {
                wide_span *span = spans + task->tokens[copy];
                write_codes(values + i * count, count, found.inverses[i], true,
                            span->codes + i % 2 * SB_WIDE_GROUP);
                span->scales[i % 2] = found.scales[i];
            }
        }
    }
}

static void quantize(const sb_quantize_task *task) {
    const row_moments moments = task->norm == SB_NORM_NONE ? (row_moments){0} : measure_row(task);
    (task->operand == SB_OPERAND_WIDE || task->wide_copy ? quantize_wide : quantize_narrow)(task, moments);
}

static void quantize_short(const sb_quantize_task *task, uint32_t rows, size_t stride, size_t gate_stride) {
    const size_t count = SB_ROUND_UP(task->width, SB_BLOCK) / SB_LANES;
    sb_floats values[BATCH_VECTORS];
    size_t filled = 0, row = 0, column = 0;
    do {
        const sb_floats gate =
            task->gate ? sb_v_load(task->gate + row * gate_stride + column) : sb_v_splat(1.0f);
        values[filled++] =
            within_row(sb_v_load(task->values + row * stride + column) * gate, column, task->width);
        column = column + SB_LANES < count * SB_LANES ? column + SB_LANES : 0;
    } while ((row += column == 0) < rows);
    group_scales found;
    find_wide_scales(values, rows, count, &found);
    wide_span *span = (wide_span *)task->output + task->tokens[0];
    for (row = 0; row < rows; row++, span++) {
        write_codes(values + row * count, count, found.inverses[row], true, span->codes);
        span->scales[0] = found.scales[row];
    }
}

SB_SPECIALISED void store_sum(sb_floats values, const float *residual, size_t column, size_t width,
                              float *output) {
    if (residual)
        values = sb_v_flush(values + sb_v_load(residual + column));
    sb_v_store_first(output + column, values, (uint32_t)(width - column));
}

static void normalize(const sb_quantize_task *task, const float *residual, float *output) {
    const row_moments moments = task->norm == SB_NORM_NONE ? (row_moments){0} : measure_row(task);
    const size_t width = task->width;
    for (size_t first = 0; first < width; first += SB_SPAN) {
        sb_floats values[SPAN_VECTORS];
        prepare_span(task, moments, first, values);
        for (size_t i = 0; i < SPAN_VECTORS && first + i * SB_LANES < width; i++)
            store_sum(values[i], residual, first + i * SB_LANES, width, output);
    }
}

/* Activates and stores a row's span that starts at column `first`. */
static void finish_span(sb_activation activation, sb_floats *values, const float *residual, size_t first,
                        size_t width, float *output) {
    const size_t count = span_vectors(first, width);
    activate(activation, count, values);
    for (size_t i = 0; i < count; i++)
        store_sum(sb_v_flush(values[i]), residual, first + i * SB_LANES, width, output);
}

static void activate_row(sb_activation activation, const float *values, const float *residual, uint32_t width,
                         float *output) {
    for (size_t first = 0; first < width; first += SB_SPAN) {
        sb_floats span[SPAN_VECTORS];
        memcpy(span, values + first, span_vectors(first, width) * sizeof *span);
        finish_span(activation, span, residual, first, width, output);
    }
}

static void mix(const sb_mix_task *task) {
    const sb_mix_task row = *task;
    for (size_t column = 0; column < row.width; column += SB_LANES) {
        sb_floats sum = sb_v_splat(0.0f);
        for (size_t choice = 0; choice < row.choices; choice++)
            sum = sb_v_fma(sb_v_load(row.results.first + choice * row.results.stride + column),
                           sb_v_splat(row.weights[choice]), sum);
        store_sum(sb_v_flush(sum), row.residual, column, row.width, row.output);
    }
}

/* Returns words that sort as the values do, with +0 and -0 equal. */
SB_SPECIALISED sb_words rank(sb_floats values) {
    const sb_words negative = (sb_words)((sb_signed_words)values >> 31);
    return ((sb_v_bits(sb_v_abs(values)) ^ negative) - negative) + 0x80000000U;
}

static int32_t argmax(const float *values, uint32_t count) {
    sb_words magnitudes = sb_v_splat_word(0);
    uint32_t best_rank = 0;
    size_t best = 0;
    for (size_t first = 0; first < count; first += SB_SPAN) {
        sb_words ranks = sb_v_splat_word(0);
        for (size_t i = first; i < SB_MIN(first + SB_SPAN, count); i += SB_LANES) {
            const sb_words present = sb_v_first_lanes((int32_t)(count - i));
            magnitudes = sb_v_larger_word(magnitudes, sb_v_bits(sb_v_abs(sb_v_load(values + i))) & present);
            ranks = sb_v_larger_word(ranks, rank(sb_v_load(values + i)) & present);
        }
        const uint32_t top = sb_v_largest_word(ranks);
        best = top > best_rank ? first : best;
        best_rank = SB_MAX(top, best_rank);
    }
    if (!sb_is_finite(sb_from_bits(sb_v_largest_word(magnitudes))))
        return -1;
    const size_t end = SB_MIN(best + SB_SPAN, count);
    for (size_t i = best; i < end; i++)
        best = values[i] > values[best] ? i : best;
    return (int32_t)best;
}
