/* Products with a thin matrix, whose panels have no padding to multiply (panels.h). Part of kernels_body.h.
 */

#define THIN_TOKENS ((size_t)2 * SB_TILE_TOKENS)
#define THIN_AHEAD 4096

/* A lone token adds in several chains, which do not wait for each other. */
SB_SPECIALISED void fold_strip(const sb_product_task *task, const uint8_t *strip, size_t token, size_t tokens,
                               bool prefetches, sb_floats *sums) {
    const size_t columns = task->matrix->columns, chains = tokens == 1 ? STEP_RUN : 1;
    sb_floats totals[THIN_TOKENS] = {0};
    for (size_t first = 0; first < columns; first += SB_WIDE_GROUP, strip += sizeof(sb_floats)) {
        const wide_span *x = (const wide_span *)task->operand + first / SB_SPAN * task->step_tokens + token;
        const size_t end = first % SB_SPAN + SB_MIN(SB_WIDE_GROUP, columns - first);
        sb_words dots[THIN_TOKENS] = {0};
        SB_NOT_UNROLLED
        for (size_t column = first % SB_SPAN; column < end; column += SB_THIN_RUN) {
            if (prefetches)
                prefetch(strip + THIN_AHEAD, STEP_RUN * sizeof(sb_words));
            SB_UNROLLED
            for (size_t step = 0; step < STEP_RUN; step++, strip += sizeof(sb_words)) {
                const sb_words codes = shared_by(tokens, sb_v_load_words(strip));
                SB_UNROLLED
                for (size_t i = 0; i < tokens; i++)
                    dots[i + step % chains] = sb_v_pinned(
                        sb_v_add_short_dots(dots[i + step % chains], codes, x[i].codes + column, step));
            }
        }
        SB_UNROLLED
        for (size_t chain = 1; chain < chains; chain++)
            dots[0] += dots[chain];
        SB_UNROLLED
        for (size_t i = 0; i < tokens; i++)
            totals[i] =
                fold_group(dots[i], sb_v_load(strip), x[i].scales[first / SB_WIDE_GROUP % 2], totals[i]);
    }
    SB_UNROLLED
    for (size_t i = 0; i < tokens; i++)
        sums[2 * i] = totals[i];
}

/* An up matrix's strip is so short that it stays in registers, and its results go straight to their rows. */
SB_SPECIALISED void add_short_strip(sb_product_task task, size_t steps, size_t side, sb_range tokens) {
    const uint8_t *strip = task.matrix->data + side * (task.matrix->scale_bytes / 2);
    const size_t first = side * SB_LANES;
    const uint32_t width = task.matrix->rows - (uint32_t)first;
    prefetch(strip + THIN_AHEAD, (steps + 1) * sizeof(sb_words));
    sb_words codes[SB_MOST_THIN / 2];
    SB_UNROLLED
    for (size_t step = 0; step < steps; step++)
        codes[step] = sb_v_load_words(strip + step * sizeof(sb_words));
    const sb_floats scale = sb_v_load(strip + steps * sizeof(sb_words));
    SB_NOT_UNROLLED
    for (size_t token = tokens.first; token < tokens.end; token++) {
        const wide_span *x = (const wide_span *)task.operand + token;
        sb_words dots[2] = {0}; /* two chains halve the wait */
        SB_UNROLLED
        for (size_t step = 0; step < steps; step++)
            dots[step % 2] = sb_v_add_short_dots(dots[step % 2], codes[step],
                                                 x->codes + step / STEP_RUN * SB_THIN_RUN, step % STEP_RUN);
        sb_floats values = sb_v_flush(sb_v_from_integer(dots[0] + dots[1]) * scale * x->scales[0]);
        if (task.residual.first) {
            const float *residual = task.residual.first + token * task.residual.stride + first;
            __builtin_prefetch(residual + THIN_TOKENS * task.residual.stride);
            values = sb_v_flush(values + sb_v_load(residual));
        }
        float *output = task.output.first + token * task.output.stride + first;
        __builtin_prefetch(output + THIN_TOKENS * task.output.stride);
        sb_v_store_first(output, values, width);
    }
}

/* The strips take turns on a few tokens, whose rows are then still in the first-level cache. */
static void add_short_strips(const sb_product_task *task, size_t first, size_t end, sb_range tokens) {
    for (uint32_t token = tokens.first; token < tokens.end; token += THIN_TOKENS) {
        const sb_range few = {token, SB_MIN(token + (uint32_t)THIN_TOKENS, tokens.end)};
        for (size_t side = first; side < end; side++) {
            if (task->matrix->columns <= SB_THIN_RUN)
                add_short_strip(*task, STEP_RUN, side, few);
            else
                add_short_strip(*task, SB_MOST_THIN / 2, side, few);
        }
    }
}

/* An adapter's products have no bias, activation or routes. */
static void multiply_thin(const sb_product_task *task, sb_range panels, sb_range tokens) {
    _Static_assert(SB_THIN_RUN == 2 * STEP_RUN, "a run of steps has that many columns");
    const sb_panels *matrix = task->matrix;
    const size_t count = tokens.end - tokens.first, first = 2 * (size_t)panels.first;
    const size_t end = SB_MIN(2 * (size_t)panels.end, SB_DIVIDE_UP((size_t)matrix->rows, SB_LANES));
    if (matrix->columns <= SB_MOST_THIN) {
        add_short_strips(task, first, end, tokens);
        return;
    }
    sb_floats sums[TASK_PANELS * TASK_TOKENS * 2];
    for (size_t side = first; side < end; side++) {
        const uint8_t *strip = matrix->data + side * (matrix->scale_bytes / 2);
        sb_floats *own = sums + (side - first) / 2 * 2 * count + side % 2;
        size_t token = 0;
        for (; token + THIN_TOKENS <= count; token += THIN_TOKENS)
            fold_strip(task, strip, tokens.first + token, THIN_TOKENS, false, own + 2 * token);
        for (; token < count; token++)
            fold_strip(task, strip, tokens.first + token, 1, true, own + 2 * token);
    }
    finish_products(task, panels, tokens, sums);
}
