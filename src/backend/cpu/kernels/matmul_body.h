/* The matmul driver. Part of kernels_body.h. It needs a `fold_span`, TASK_TOKENS and TASK_PANELS. */

SB_SPECIALISED void fold_spans(sb_layout layout, span_job job) {
    do {
        fold_span(layout, &job);
        job.block += SB_SPAN_BLOCKS;
        job.x = (const uint8_t *)job.x + job.x_stride;
    } while (job.later_spans--);
}

#define DEFINE_FOLD(name, ...)                                                                               \
    static void fold_span_##name(const span_job *job) {                                                      \
        if (SB_HAS_ONLY(SB_LAYOUT_##name, SB_CPU_PROPERTIES) &&                                              \
            sb_kernel_layout(SB_LAYOUT_##name) == SB_LAYOUT_##name)                                          \
            fold_spans(SB_LAYOUT_##name, *job);                                                              \
    }
SB_LAYOUTS(DEFINE_FOLD)
#undef DEFINE_FOLD

#define NAME_FOLD(name, ...) fold_span_##name,
static void (*const span_folds[])(const span_job *) = {SB_LAYOUTS(NAME_FOLD)};
#undef NAME_FOLD

/* The panels take turns on each span, so that its activations are fetched once for all of them. */
SB_SPECIALISED void fold_panels(span_job *job, sb_range panels, sb_floats *sums) {
    for (job->panel = panels.first; job->panel < panels.end; job->panel++) {
        job->sums = sums + 2 * (job->panel - panels.first) * job->tokens;
        span_folds[job->matrix->layout_index](job);
    }
}

static void multiply(const sb_product_task *task, sb_range panels, sb_range tokens) {
    const size_t panel_count = panels.end - panels.first;
    const size_t token_bytes = span_bytes(SB_HAS(task->matrix->layout, SB_WIDE_GROUPS));
    span_job job = {.matrix = task->matrix,
                    .tokens = tokens.end - tokens.first,
                    .x_stride = task->step_tokens * token_bytes};
    job.alone = panel_count == 1 || job.tokens <= SB_STREAMING_TOKENS;
    job.later_spans = job.alone ? (job.matrix->blocks - 1) / SB_SPAN_BLOCKS : 0;
    sb_floats sums[TASK_PANELS * TASK_TOKENS * 2];
    memset(sums, 0, panel_count * job.tokens * sizeof(panel_floats));
    for (; job.block < job.matrix->blocks; job.block += (1 + job.later_spans) * SB_SPAN_BLOCKS) {
        job.x = (const uint8_t *)task->operand + tokens.first * token_bytes +
                job.block / SB_SPAN_BLOCKS * job.x_stride;
        fold_panels(&job, panels, sums);
    }
    finish_products(task, panels, tokens, sums);
}
