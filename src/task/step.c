/* One step of a session: fill a batch, run it, and hand each sequence its results. It allocates nothing. */
#include "base/sizes.h"
#include "task/session.h"
#include "task/trace.h"

#include <string.h>

static bool wants_token(const sb_sequence *sequence) {
    return sequence->length < sequence->final_length;
}

/* Every row from this position on is an output. */
static uint32_t first_output(const sb_sequence *sequence) {
    const uint32_t sampled = wants_token(sequence) ? sequence->length - 1 : sequence->length;
    return SB_MAX(sequence->computed, SB_MIN(sequence->logits_from, sampled));
}

/* Adds as many of the sequence's ready rows as the limits allow. */
static void add_share(sb_session *session, sb_sequence *sequence) {
    sb_batch *batch = &session->batch;
    sb_step *step = &batch->step;
    const sb_limits limits = session->program.limits;
    const uint32_t start = sequence->computed;
    const uint32_t outputs_start = first_output(sequence);
    const uint32_t fitting = SB_MIN(sb_sequence_ready_rows(sequence), limits.rows - step->rows);
    const uint32_t end = SB_MIN(start + fitting, outputs_start + limits.outputs - step->outputs);
    if (end == start)
        return;

    for (uint32_t position = start; position < end; position++, step->rows++) {
        batch->tokens[step->rows] = sequence->tokens[position];
        batch->positions[step->rows] = position;
        batch->page_starts[step->rows] = step->page_entries;
        if (position >= outputs_start)
            batch->output_rows[step->outputs++] = step->rows;
    }
    sb_pages_take(&session->pages, &sequence->pages, end);
    memcpy(batch->pages + step->page_entries, sequence->pages.items,
           sequence->pages.count * sizeof *batch->pages);
    step->page_entries += sequence->pages.count;

    const uint32_t outputs = end - SB_MIN(outputs_start, end);
    if (outputs && (end > sequence->logits_from || !sb_sampling_is_greedy(&sequence->sampling)))
        batch->logits_rows = step->outputs;
    batch->shares[batch->share_count++] = (sb_share){sequence, end - start, outputs};
}

/* Decoding rows go first, so that a long prompt never holds up a reply that has begun. */
static void fill_batch(sb_session *session) {
    sb_batch *batch = &session->batch;
    batch->step.rows = batch->step.outputs = batch->step.page_entries = 0;
    batch->share_count = batch->logits_rows = 0;
    for (sb_sequence *sequence = session->running.first; sequence; sequence = sequence->next)
        if (sb_sequence_ready_rows(sequence) == 1)
            add_share(session, sequence);
    for (sb_sequence *sequence = session->running.first; sequence; sequence = sequence->next)
        if (sb_sequence_ready_rows(sequence) > 1)
            add_share(session, sequence);
}

/* Waits for the device even when there are no outputs, so that a fault is blamed on the right step. */
static sb_status run_batch(sb_session *session, const float **logits, sb_error *error) {
    const sb_backend *backend = session->model->device->backend;
    sb_batch *batch = &session->batch;
    if (session->options.trace)
        SB_TRY(sb_run_traced(session, error));
    else
        SB_TRY(backend->run(session->executable, &batch->step, 0, session->program.op_count, error));

    const void *data = NULL;
    SB_TRY(
        backend->read(session->executable, session->outputs.best_tokens, batch->step.outputs, &data, error));
    const size_t stride = sb_buffer_of(&session->program, session->outputs.best_tokens)->stride;
    for (uint32_t i = 0; i < batch->step.outputs; i++)
        memcpy(&batch->best_tokens[i], (const int32_t *)data + i * stride, sizeof(int32_t));
    if (batch->logits_rows) {
        SB_TRY(backend->read(session->executable, session->outputs.logits, batch->logits_rows, &data, error));
        *logits = data;
    }
    return SAMEBITS_OK;
}

static samebits_finish append_token(sb_sequence *sequence, int32_t token) {
    sequence->tokens[sequence->length++] = token;
    for (size_t i = 0; i < sequence->stop_count; i++)
        if (token == sequence->stop_tokens[i])
            return SAMEBITS_FINISH_STOP;
    return wants_token(sequence) ? SAMEBITS_UNFINISHED : sequence->finish_at_final_length;
}

/* `logits` is NULL where the batch did not fetch them. */
static samebits_finish use_output(sb_sequence *sequence, uint32_t position, int32_t best,
                                  const float *logits) {
    sb_session *session = sequence->session;
    if (best < 0) {
        sb_error_set(&sequence->error, SAMEBITS_ERROR_NUMERIC,
                     "%s: the logits at position %u hold a NaN or an infinity; the weights may be damaged, "
                     "and the per-op dump shows where it starts",
                     sb_source_path(session->model->source), position);
        return SAMEBITS_FINISH_FAILED;
    }
    if (position >= sequence->logits_from && !sequence->on_logits(sequence->logits_context, position, logits))
        return SAMEBITS_FINISH_CANCELLED;
    if (position + 1 < sequence->length || !wants_token(sequence))
        return SAMEBITS_UNFINISHED;
    if (!sb_sampling_is_greedy(&sequence->sampling))
        best = sb_sample(session->sampler, &sequence->sampling, logits, sequence->tokens, sequence->length);
    return append_token(sequence, best);
}

static void settle_share(sb_session *session, const sb_share *share, uint32_t output, const float *logits) {
    const sb_batch *batch = &session->batch;
    const size_t stride = sb_buffer_of(&session->program, session->outputs.logits)->stride;
    sb_sequence *sequence = share->sequence;
    sequence->computed += share->rows;
    samebits_finish finish = SAMEBITS_UNFINISHED;
    for (uint32_t left = share->outputs; left && finish == SAMEBITS_UNFINISHED; left--, output++)
        finish = use_output(sequence, sequence->computed - left, batch->best_tokens[output],
                            output < batch->logits_rows ? logits + output * stride : NULL);
    if (finish == SAMEBITS_UNFINISHED && sequence->computed == sequence->final_length)
        finish = sequence->finish_at_final_length;
    if (finish != SAMEBITS_UNFINISHED)
        sb_sequence_finish(sequence, finish);
}

static void fail_batch(const sb_batch *batch, const sb_error *cause) {
    for (uint32_t i = 0; i < batch->share_count; i++) {
        batch->shares[i].sequence->error = *cause;
        sb_sequence_finish(batch->shares[i].sequence, SAMEBITS_FINISH_FAILED);
    }
}

sb_status sb_session_step(sb_session *session, sb_error *error) {
    const sb_batch *batch = &session->batch;
    fill_batch(session);
    if (!batch->step.rows)
        return SAMEBITS_OK;
    const float *logits = NULL;
    sb_error cause;
    const sb_status status = run_batch(session, &logits, &cause);
    session->steps++;
    if (status != SAMEBITS_OK) {
        fail_batch(batch, &cause);
        if (error)
            *error = cause;
        return status;
    }
    for (uint32_t i = 0, output = 0; i < batch->share_count; output += batch->shares[i++].outputs)
        settle_share(session, &batch->shares[i], output, logits);
    return SAMEBITS_OK;
}
