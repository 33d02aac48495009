/* sb_epilogue for vectors, on a product's finished sums. Part of kernels_body.h. */

/* Output rows lie too far apart for the hardware to fetch them ahead. */
#define TOKENS_AHEAD 8
#define MOST_ROW_VECTORS (2 * SB_MAX(TASK_PANELS, SB_CONV_PANELS))

#define ACTIVATE_ALL(name, function)                                                                         \
    case name:                                                                                               \
        for (size_t i = 0; i < count; i++)                                                                   \
            sums[i] = sb_v_##function(sb_v_flush(sums[i]));                                                  \
        break;

/* The activation has a loop of its own, so that several vectors' long chains of steps overlap. */
static void activate(sb_activation activation, size_t count, sb_floats *sums) {
    switch (activation) {
        SB_ACTIVATIONS(ACTIVATE_ALL)
    case SB_IDENTITY:
        break;
    }
}

#undef ACTIVATE_ALL

static void scale_rows(const sb_panels *matrix, sb_range panels, size_t tokens, sb_floats *sums) {
    for (size_t panel = panels.first; panel < panels.end; panel++, sums += 2 * tokens)
        for (size_t i = 0; i < 2 * tokens; i++)
            sums[i] *= sb_v_from_bits(
                item(matrix->data + sb_scales_offset(matrix, panel + 1) - sizeof(panel_floats), 0, i % 2));
}

SB_SPECIALISED sb_floats biased(sb_floats sum, const float *bias, size_t vector) {
    return bias ? sb_v_flush(sum) + sb_v_load(bias + vector * SB_LANES) : sum;
}

/* The sums are [panels][tokens][2]. It goes token by token, so that the arithmetic hides the wait for the
 * rows. Each stage flushes what it reads. */
static void finish_products(const sb_product_task *shared, sb_range panels, sb_range tokens,
                            sb_floats *sums) {
    sb_product_task task = *shared;
    const float *addends = task.adds_first && task.activation ? task.residual.first : NULL;
    task.residual.first = addends ? NULL : task.residual.first;
    if (SB_SCALES_ROWS(task.matrix->layout))
        scale_rows(task.matrix, panels, tokens.end - tokens.first, sums);
    const size_t first = panels.first * PANEL_ROWS, column = first - task.first_row;
    const size_t width = SB_MIN(panels.end * PANEL_ROWS, task.matrix->rows) - first;
    const size_t count = SB_DIVIDE_UP(width, SB_LANES),
                 panel_stride = 2 * (size_t)(tokens.end - tokens.first);
    const float *bias = task.bias ? task.bias + first : NULL;
    const uint32_t *places = task.output_rows;
    for (size_t token = tokens.first; token < tokens.end; token++, sums += 2) {
        sb_floats activated[MOST_ROW_VECTORS];
        if (task.activation) {
            for (size_t i = 0; i < count; i++)
                activated[i] = biased(sums[i / 2 * panel_stride + i % 2], bias, i);
            for (size_t i = 0; addends && i < count; i++)
                activated[i] = sb_v_flush(activated[i]) +
                               sb_v_load(addends + token * task.residual.stride + first + i * SB_LANES);
            activate(task.activation, count, activated);
        }
        const size_t ahead = SB_MIN(token + TOKENS_AHEAD, tokens.end - 1);
        float *output = task.output.first + (places ? places[token] : token) * task.output.stride + column;
        const float *upcoming =
            task.output.first + (places ? places[ahead] : ahead) * task.output.stride + column;
        SB_NOT_UNROLLED
        for (size_t i = 0; i < count; i++) {
            sb_floats values = sb_v_flush(
                task.activation ? activated[i] : biased(sums[i / 2 * panel_stride + i % 2], bias, i));
            if (task.residual.first) {
                const float *residuals = task.residual.first + first + i * SB_LANES;
                __builtin_prefetch(residuals + ahead * task.residual.stride);
                values = sb_v_flush(values + sb_v_load(residuals + token * task.residual.stride));
            }
            __builtin_prefetch(upcoming + i * SB_LANES);
            sb_v_store_first(output + i * SB_LANES, values, (uint32_t)(width - i * SB_LANES));
        }
    }
}
