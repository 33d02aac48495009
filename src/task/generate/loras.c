#include "base/memory.h"
#include "task/generate/session.h"

#include <stdlib.h>

_Static_assert(SAMEBITS_MOST_LORAS <= SB_MOST_ADAPTERS, "each adapter needs a bit");

sb_status sb_lora_scales_open(sb_lora_scales *self, const sb_loras *loras, sb_builder *builder) {
    if (!loras->count)
        return SAMEBITS_OK;
    const size_t rows = builder->program->limits.rows;
    size_t stride = 0;
    for (size_t i = 0; i < loras->count; i++) {
        self->buffers[i] = sb_host_rows(builder, loras->items[i].rank);
        SB_TRY(builder->status);
        stride = SB_MAX(stride, sb_buffer_of(builder->program, self->buffers[i])->stride);
    }
    builder->adapter_scales = self->buffers;
    self->written = sb_allocate(loras->count * rows, sizeof *self->written, builder->error);
    self->rows = sb_allocate(rows, stride * sizeof *self->rows, builder->error);
    SB_TRY_MEMORY(self->written && self->rows);
    memset(self->written, 0xff, loras->count * rows * sizeof *self->written);
    return SAMEBITS_OK;
}

void sb_lora_scales_close(sb_lora_scales *self) {
    free(self->written);
    free(self->rows);
}

sb_status sb_choose_loras(sb_sequence *sequence, const samebits_request *request, sb_error *error) {
    const sb_loras *loras = &sequence->session->model->loras;
    if (request->lora_scale_count && request->lora_scale_count != loras->count)
        return SB_FAIL(error, ARGUMENT,
                       "the request has %zu LoRA scales, but the model has %zu adapters; give one for each",
                       request->lora_scale_count, loras->count);
    SB_NEED(request->lora_scales || !request->lora_scale_count, "the LoRA scales that it counts", error);
    if (!loras->count)
        return SAMEBITS_OK;
    for (size_t i = 0; i < loras->count; i++) {
        const float scale = request->lora_scale_count ? request->lora_scales[i] : loras->items[i].scale;
        SB_TRY(sb_check_lora_scale(scale, error));
        sequence->lora_scales[i] = sb_flush(scale);
    }
    sb_sha256 state = sb_sha256_start();
    sb_sha256_add(&state, &sequence->lease.scope.salt, sizeof(sb_digest));
    sb_sha256_add(&state, sequence->lora_scales, sizeof sequence->lora_scales);
    sequence->lease.scope.salt = sb_sha256_finish(&state);
    return SAMEBITS_OK;
}

/* Notes the step's scales of one adapter, and returns whether the device has others. */
static bool note_scales(const sb_session *session, size_t adapter, float *written) {
    bool differ = false;
    const sb_chunk *chunk = session->batch.chunks;
    for (uint32_t row = 0; row < session->runner.step.rows; row++) {
        chunk += row == chunk->end_row;
        differ |= sb_bits(written[row]) != sb_bits(chunk->sequence->lora_scales[adapter]);
        written[row] = chunk->sequence->lora_scales[adapter];
    }
    return differ;
}

/* A dump shows every op's results, so none is left out of it. */
static void note_idle_adapters(sb_session *session) {
    sb_runner *runner = &session->runner;
    if (!session->model->loras.count || session->options.trace)
        return;
    runner->step.idle_adapters = UINT32_MAX;
    const sb_chunk *chunk = session->batch.chunks;
    for (sb_step_sequence *each = runner->sequences; each < runner->sequences + runner->step.sequence_count;
         each++) {
        chunk += each->first_row == chunk->end_row;
        for (size_t i = 0; i < session->model->loras.count; i++)
            each->idle_adapters |= chunk->sequence->lora_scales[i] == 0 ? 1U << i : 0;
        runner->step.idle_adapters &= each->idle_adapters;
    }
}

sb_status sb_write_lora_scales(sb_session *session, sb_error *error) {
    note_idle_adapters(session);
    const sb_lora_scales *self = &session->lora_scales;
    const sb_runner *runner = &session->runner;
    const size_t most_rows = runner->program.limits.rows;
    for (size_t adapter = 0; adapter < session->model->loras.count; adapter++) {
        float *written = self->written + adapter * most_rows;
        if (!note_scales(session, adapter, written))
            continue;
        const size_t stride = sb_runner_stride(runner, self->buffers[adapter]);
        for (size_t i = 0; i < runner->step.rows * stride; i++)
            self->rows[i] = written[i / stride];
        const sb_status status =
            sb_runner_write(runner, self->buffers[adapter], runner->step.rows, self->rows, error);
        if (status != SAMEBITS_OK)
            memset(written, 0xff, most_rows * sizeof *written);
        SB_TRY(status);
    }
    return SAMEBITS_OK;
}
