/* One step of a session: run a batch, work out each sequence's results on several threads, and hand them over
 * on the caller's. */
#include "task/generate/session.h"

#include "base/os/clock.h"

/* Returns NULL for an output whose logits stayed on the device. */
static const float *logits_of(const sb_session *session, const sb_chunk *chunk, uint32_t output) {
    return chunk->is_on_host ? sb_view_row(session->batch.logits, output) : NULL;
}

/* ---- On any thread ---- */

/* Without its mask, the draw is left to find the likeliest token and spoil nothing, and the host chooses. */
static void make_mask(const void *context, sb_sampler *sampler, uint32_t index) {
    const sb_session *session = context;
    sb_chunk *chunk = &session->batch.chunks[index];
    sb_draw *draw = chunk->masked;
    if (!draw)
        return;
    sb_sequence *sequence = chunk->sequence;
    const double start = sb_seconds();
    chunk->is_on_host = !sb_mask_ahead(&sequence->chain, sb_sampler_mask(sampler));
    if (chunk->is_on_host)
        *draw = (sb_draw){.top_k = 1, .top_p = 1, .row = draw->row};
    else
        sb_device_sampler_set_mask(&session->device_sampler, draw, sb_sampler_mask(sampler));
    sequence->grammar_seconds += sequence->chain.matcher.grammar ? sb_seconds() - start : 0;
}

/* Returns whether the chunk's next row counts, which for a draft token means that it was chosen. */
static bool use_output(const sb_session *session, sb_sampler *sampler, sb_chunk *chunk, uint32_t output) {
    sb_sequence *sequence = chunk->sequence;
    const int32_t best = session->batch.best_tokens[output];
    const uint32_t next = sb_chunk_position(chunk, output) + 1;
    if (best < 0 && best != SB_NONE_ALLOWED) {
        sb_error_set(&sequence->error, SAMEBITS_ERROR_NUMERIC,
                     "%s: the logits at position %u hold a NaN or an infinity; the weights may be damaged, "
                     "and the per-op dump shows where it starts",
                     sb_source_path(session->model->source), next - 1);
        chunk->finish = SAMEBITS_FINISH_FAILED;
        return false;
    }
    chunk->sound_end = next;
    if (next < sequence->length || next == sequence->final_length)
        return true;
    sb_choice choice;
    if (sb_choose(&sequence->chain, sampler, logits_of(session, chunk, output), best, sequence->tokens, next,
                  &choice, &sequence->error)) {
        chunk->finish = SAMEBITS_FINISH_FAILED;
        return false;
    }
    const bool accepted = choice.token == sequence->tokens[next];
    sequence->tokens[next] = choice.token;
    chunk->length = next + 1;
    chunk->finish = choice.finish;
    return accepted && !choice.finish;
}

static void choose_tokens(const void *context, sb_sampler *sampler, uint32_t index) {
    const sb_session *session = context;
    sb_chunk *chunk = &session->batch.chunks[index];
    chunk->sound_end = chunk->end - chunk->outputs;
    chunk->length = chunk->sequence->length;
    const bool is_timed = chunk->outputs && chunk->sequence->chain.matcher.grammar;
    const double start = is_timed ? sb_seconds() : 0;
    for (uint32_t i = 0; i < chunk->outputs && use_output(session, sampler, chunk, chunk->first_output + i);
         i++)
        continue;
    if (is_timed)
        chunk->sequence->grammar_seconds += sb_seconds() - start;
}

/* ---- On the caller's thread ---- */

/* A mask depends only on the tokens so far, and so is made while the device works out the logits. */
static void make_masks(sb_session *session) {
    sb_batch *batch = &session->batch;
    if (!session->device_sampler.mask_count)
        return;
    sb_session_spread(session, make_mask, session, batch->chunk_count, session->device_sampler.mask_count);
    for (const sb_chunk *chunk = batch->chunks; chunk < batch->chunks + batch->chunk_count; chunk++)
        if (chunk->is_on_host && chunk->masked)
            batch->logits_rows = SB_MAX(batch->logits_rows, chunk->first_output + chunk->outputs);
}

/* Waits for the device even when there are no outputs, so that a fault is blamed on the right step. */
static sb_status run_batch(sb_session *session, sb_error *error) {
    const sb_runner *runner = &session->runner;
    const sb_text_pass *pass = sb_current_pass(session);
    const uint32_t outputs = runner->step.outputs;
    sb_batch *batch = &session->batch;
    sb_text_pass rest = *pass;
    SB_TRY(sb_write_lora_scales(session, error));
    SB_TRY(sb_pictures_embed(session, &rest, error));
    SB_TRY(session->options.trace ? sb_run_traced(session, &rest, error)
                                  : sb_runner_run(runner, rest.first_op, rest.end_op, error));
    SB_TRY(sb_session_catch_up(session, error));
    make_masks(session);
    if (batch->aside_rows)
        SB_TRY(
            sb_runner_set_aside(runner, pass->logits, outputs - batch->aside_rows, batch->aside_rows, error));
    SB_TRY(sb_device_sampler_draw(&session->device_sampler, runner, pass, error));
    sb_row_view best;
    SB_TRY(sb_runner_view(runner, pass->best_tokens, outputs, &best, error));
    for (uint32_t i = 0; i < outputs; i++)
        batch->best_tokens[i] = sb_view_token(best, i);
    return batch->logits_rows
               ? sb_runner_view(runner, pass->logits, batch->logits_rows, &batch->logits, error)
               : SAMEBITS_OK;
}

static void work_out_results(sb_session *session) {
    const sb_batch *batch = &session->batch;
    uint32_t sampled = 0;
    for (const sb_chunk *chunk = batch->chunks; chunk < batch->chunks + batch->chunk_count; chunk++) {
        const sb_sampler_chain *chain = &chunk->sequence->chain;
        sampled += chunk->outputs && chunk->is_on_host &&
                   (sb_sampler_chain_masks(chain) || !sb_sampling_is_greedy(&chain->sampling));
    }
    sb_session_spread(session, choose_tokens, session, batch->chunk_count, sampled);
    sb_session_record(session);
}

/* If the callback cancels the sequence, whatever was worked out from its row on is taken back. */
static void deliver_logits(const sb_session *session, sb_chunk *chunk) {
    sb_sequence *sequence = chunk->sequence;
    for (uint32_t output = chunk->first_output; sb_chunk_position(chunk, output) < chunk->sound_end;
         output++) {
        const uint32_t position = sb_chunk_position(chunk, output);
        if (position < sequence->logits_from ||
            sequence->on_logits(sequence->logits_context, position, logits_of(session, chunk, output)))
            continue;
        chunk->sound_end = position + 1;
        chunk->length = SB_MAX(sequence->length, chunk->sound_end);
        chunk->finish = SAMEBITS_FINISH_CANCELLED;
        sequence->error.status = SAMEBITS_OK;
    }
}

static void settle_chunk(sb_session *session, sb_chunk *chunk) {
    sb_sequence *sequence = chunk->sequence;
    samebits_session_stats *totals = &session->totals;
    deliver_logits(session, chunk);
    const uint32_t drafted = chunk->end - SB_MIN(chunk->end, sequence->length);
    const uint32_t accepted = chunk->sound_end - SB_MIN(chunk->sound_end, sequence->length);
    totals->drafted_tokens += drafted;
    totals->accepted_tokens += accepted;
    totals->generated_tokens += chunk->length - sequence->length;
    if (drafted)
        sb_cache_rewind(&sequence->lease, sequence->length + accepted);
    sequence->reached = SB_MAX(sequence->reached, chunk->sound_end);

    const uint32_t first_new = sequence->length;
    sequence->length = chunk->length;
    sb_acceptance_note(&sequence->drafting.acceptance, drafted, accepted);
    if (session->drafter && session->drafter->observe)
        session->drafter->observe(chunk, first_new);

    const bool generates = sequence->final_length > sequence->prompt_length;
    if (chunk->finish)
        sb_sequence_finish(sequence, chunk->finish);
    else if ((generates ? sequence->length : sequence->lease.computed) == sequence->final_length)
        sb_sequence_finish(sequence, sequence->finish_at_final_length);
    else
        sb_sequence_choose_pass(sequence);
}

/* Every chunk is committed first, since a sequence that finishes looks for the others' pages. The
 * cache grows last, since that ends the view of the logits. */
static void settle_batch(sb_session *session) {
    const sb_batch *batch = &session->batch;
    work_out_results(session);
    for (const sb_chunk *chunk = batch->chunks; chunk < batch->chunks + batch->chunk_count; chunk++) {
        sb_cache_lease *lease = &chunk->sequence->lease;
        session->totals.recomputed_tokens += SB_MIN(chunk->end, chunk->sequence->reached) - lease->computed;
        sb_cache_commit(lease, chunk->end);
    }
    for (uint32_t i = 0; i < batch->chunk_count; i++)
        settle_chunk(session, &batch->chunks[i]);
    for (uint32_t i = 0; i < batch->chunk_count; i++) {
        sb_sequence *sequence = batch->chunks[i].sequence;
        if (!sequence->finish && sb_session_fit(session, sequence->length, &sequence->error))
            sb_sequence_finish(sequence, SAMEBITS_FINISH_FAILED);
    }
}

static void fail_batch(const sb_batch *batch, const sb_error *cause, sb_error *error) {
    for (uint32_t i = 0; i < batch->chunk_count; i++) {
        batch->chunks[i].sequence->error = *cause;
        sb_sequence_finish(batch->chunks[i].sequence, SAMEBITS_FINISH_FAILED);
    }
    if (error)
        *error = *cause;
}

/* Records are left to the next step, unless none is in sight or a caller is about to learn of a failure. */
static bool can_put_off_records(const sb_session *session) {
    for (uint32_t i = 0; i < session->record_count; i++)
        if (session->records[i].sequence->error.status)
            return false;
    return sb_session_has_rows(session);
}

sb_status sb_session_step(sb_session *session, sb_error *error) {
    sb_session_fill_batch(session);
    sb_pictures_work_ahead(session);
    const uint32_t rows = session->runner.step.rows;
    const double start = session->drafter ? sb_seconds() : 0;
    sb_error cause;
    sb_status status = rows ? sb_source_vouch(session->model->source, run_batch(session, &cause), &cause)
                            : sb_session_catch_up(session, &cause);
    if (session->drafter && rows)
        sb_time_drafts(session, sb_seconds() - start);
    session->totals.steps += rows > 0;
    session->totals.rows += rows;
    if (status == SAMEBITS_OK)
        settle_batch(session);
    else
        fail_batch(&session->batch, &cause, error);
    sb_session_schedule(session);
    if (session->record_count && !can_put_off_records(session)) {
        const sb_status late = sb_session_catch_up(session, status ? NULL : error);
        status = status ? status : late;
        sb_session_schedule(session);
    }
    return status;
}
