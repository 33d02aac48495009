/* sb_epilogue for vectors, on a product's finished sums. Part of kernels_body.h. */

/* Output rows lie too far apart for the hardware to fetch them ahead. */
#define TOKENS_AHEAD 4

static void scale_and_bias(const sb_product_task *task, size_t panel, size_t tokens, sb_floats *sums) {
    const sb_panels *matrix = task->matrix;
    if (matrix->layout.scaling == SB_SCALING_ROW) {
        const uint8_t *scales = matrix->data + sb_scales_offset(matrix, panel);
        for (size_t i = 0; i < 2 * tokens; i++)
            sums[i] *= sb_v_from_bits(item(scales, 0, i % 2));
    }
    if (task->bias) {
        const float *bias = task->bias + panel * PANEL_ROWS;
        for (size_t i = 0; i < 2 * tokens; i++)
            sums[i] = sb_v_flush(sums[i]) + sb_v_load(bias + i % 2 * SB_LANES);
    }
}

#define ACTIVATE_ALL(name, function)                                                                         \
    case name:                                                                                               \
        for (size_t i = 0; i < count; i++)                                                                   \
            sums[i] = sb_v_##function(sb_v_flush(sums[i]));                                                  \
        break;

/* In a loop of its own, where the long chains of several vectors overlap. */
static void activate(sb_activation activation, size_t count, sb_floats *sums) {
    switch (activation) {
        SB_ACTIVATIONS(ACTIVATE_ALL)
    case SB_IDENTITY:
        break;
    }
}

#undef ACTIVATE_ALL

static void store_products(const sb_product_task *task, sb_range panels, sb_range tokens,
                           const sb_floats *sums) {
    const sb_rows residuals = task->residual;
    const sb_rows outputs = task->output;
    const size_t first = panels.first * PANEL_ROWS;
    const size_t column = first - task->first_row;
    const uint32_t *places = task->output_rows;
    const size_t count = SB_MIN(panels.end * PANEL_ROWS, task->matrix->rows) - first;
    const size_t panel_stride = 2 * (size_t)(tokens.end - tokens.first);
    for (size_t token = tokens.first; token < tokens.end; token++, sums += 2) {
        const size_t ahead = SB_MIN(token + TOKENS_AHEAD, tokens.end - 1);
        float *output = outputs.first + (places ? places[token] : token) * outputs.stride + column;
        const float *upcoming = outputs.first + (places ? places[ahead] : ahead) * outputs.stride + column;
        for (size_t i = 0; i * SB_LANES < count; i++) {
            const size_t row = first + i * SB_LANES;
            sb_floats values = sb_v_flush(sums[i / 2 * panel_stride + i % 2]);
            if (residuals.first) {
                __builtin_prefetch(residuals.first + ahead * residuals.stride + row);
                values = sb_v_flush(values + sb_v_load(residuals.first + token * residuals.stride + row));
            }
            __builtin_prefetch(upcoming + i * SB_LANES);
            sb_v_store_first(output + i * SB_LANES, values, (uint32_t)(count - i * SB_LANES));
        }
    }
}

/* The sums are [panels][tokens][2]. Each stage flushes what it reads. */
static void finish_products(const sb_product_task *task, sb_range panels, sb_range tokens, sb_floats *sums) {
    const size_t count = tokens.end - tokens.first;
    for (size_t panel = panels.first; panel < panels.end; panel++)
        scale_and_bias(task, panel, count, sums + 2 * count * (panel - panels.first));
    activate(task->activation, 2 * count * (panels.end - panels.first), sums);
    store_products(task, panels, tokens, sums);
}
