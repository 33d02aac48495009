/* Continuous batching: chooses which rows of the running sequences make the next step. */
#include "task/generate/session.h"

/* At about this depth, a row's attention costs as much as the rest of its work. */
#define DOUBLING_DEPTH 16384U

/* A deep prompt's turn is a multiple of these: enough to fill a GPU if it is alone, and less beside others.
 */
#define LONE_TURN_ROWS 512U
#define SHARED_TURN_ROWS 128U

/* While both passes have rows, they take turns. */
static void choose_pass(sb_session *session) {
    for (const sb_sequence *sequence = session->running.first; sequence; sequence = sequence->next) {
        if (sequence->lease.scope.pass != session->batch.pass && sb_sequence_ready_rows(sequence)) {
            session->batch.pass = sequence->lease.scope.pass;
            return;
        }
    }
}

/* ---- Rows ---- */

/* Takes what prefix caching has for the sequence, and returns how many rows it could then add to the step. */
static uint32_t offered_rows(sb_sequence *sequence) {
    if (!sb_sequence_can_join(sequence) ||
        !sb_sequence_reuse(sequence, SB_MIN(sb_sequence_reusable(sequence), sequence->held_at)))
        return 0;
    return sb_rows_with_tiles(sequence, sb_sequence_ready_rows(sequence) + sequence->draft_tokens);
}

static uint32_t rows_left(const sb_session *session) {
    return session->batch_rows - SB_MIN(session->batch_rows, session->runner.step.rows);
}

/* Adds as many of the offered rows as the limits allow, and returns whether there were any. */
static bool add_chunk(sb_session *session, sb_sequence *sequence, uint32_t offered) {
    const sb_step *step = &session->runner.step;
    const sb_limits limits = session->runner.program.limits;
    const uint32_t rows = SB_MIN(offered, rows_left(session));
    if (!rows)
        return false;
    const uint32_t first_output = sb_sequence_first_output(sequence);
    uint32_t last_seen;
    const uint32_t wanted = sb_end_around_pictures(
        sequence, SB_MIN(sequence->lease.computed + rows, first_output + limits.outputs - step->outputs),
        &last_seen);
    const uint32_t end = sb_cache_most_end(&sequence->lease, wanted, sb_sequence_known(sequence));
    sb_sequence_rows added = sb_cache_rows(&sequence->lease, end);
    added.outputs = end - SB_MIN(first_output, end);
    if (!added.rows || end <= last_seen || !sb_runner_has_room(&session->runner, &added))
        return false;
    sb_sequence_rows reserved = sb_cache_reserve(&sequence->lease, end, sb_sequence_known(sequence));
    reserved.outputs = added.outputs;
    reserved.last_seen = last_seen;
    sb_runner_add(&session->runner, reserved);
    sb_batch *batch = &session->batch;
    batch->chunks[batch->chunk_count++] = (sb_chunk){sequence, end, step->rows, .outputs = added.outputs};
    sequence->last_turn = batch->number;
    return true;
}

/* Attention makes a deep row dearer than a first one, so fewer fill a step of the same duration. */
static uint64_t row_cost(const sb_sequence *sequence) {
    return DOUBLING_DEPTH + (uint64_t)sequence->lease.computed;
}

/* Prompts that need little go first, but take at most half of what is left, so that none starves. */
static uint64_t add_short_prompts(sb_session *session, uint64_t allowance) {
    uint64_t spent = 0;
    for (sb_sequence *sequence = session->running.first; sequence; sequence = sequence->next) {
        const uint32_t rows = sb_sequence_is_decoding(sequence) ? 0 : offered_rows(sequence);
        const uint64_t cost = rows * row_cost(sequence);
        if (spent + cost <= allowance / 2 && add_chunk(session, sequence, rows))
            spent += cost;
    }
    return allowance - spent;
}

/* Returns the prompt that has waited longest for its turn, or NULL once all have had one in this step. */
static sb_sequence *next_in_turn(const sb_session *session) {
    sb_sequence *next = NULL;
    for (sb_sequence *sequence = session->running.first; sequence; sequence = sequence->next)
        if (sequence->last_turn < (next ? next->last_turn : session->batch.number) &&
            !sb_sequence_is_decoding(sequence) && sb_sequence_can_join(sequence))
            next = sequence;
    return next;
}

/* The others take turns at the rest of the step. Turns of many rows keep the kernels efficient. */
static void add_long_prompts(sb_session *session, uint64_t allowance) {
    const sb_step *step = &session->runner.step;
    for (sb_sequence *next; allowance && rows_left(session) && (next = next_in_turn(session)) != NULL;) {
        const uint32_t offered = offered_rows(next), unit = step->rows ? SHARED_TURN_ROWS : LONE_TURN_ROWS;
        const uint64_t cost = row_cost(next);
        const uint32_t rows = (uint32_t)SB_MIN(offered, SB_ROUND_UP(SB_DIVIDE_UP(allowance, cost), unit));
        if (add_chunk(session, next, rows))
            allowance -= SB_MIN(allowance, rows * cost);
        else if (offered)
            return; /* the step is full in another way, and this one keeps its turn */
        next->last_turn = session->batch.number;
    }
}

/* ---- Outputs ---- */

/* Whether the device can choose the chunk's tokens, and nothing needs their logits during this step. A mask
 * after a draft token would depend on whether that is accepted. */
static bool stays_on_device(const sb_session *session, const sb_chunk *chunk) {
    const sb_sequence *sequence = chunk->sequence;
    const sb_sampler_chain *chain = &sequence->chain;
    const bool masks = sb_sampler_chain_masks(chain);
    if (chunk->end > sequence->logits_from ||
        (masks && (chain->waits_to_mask || chunk->end > sequence->length)))
        return false;
    if (sb_sampling_is_greedy(&chain->sampling) && !masks && !sb_sequence_is_recorded(sequence))
        return true;
    const uint32_t draws = chunk->end + 1 - SB_MIN(sequence->length, chunk->end + 1);
    return sb_device_sampler_has_room(&session->device_sampler, &chain->sampling, chunk->end, draws);
}

/* A draw's history includes the draft tokens before it, since its row counts only if they are accepted. */
static void ask_for_draw(sb_session *session, sb_chunk *chunk, uint32_t output) {
    const sb_sequence *sequence = chunk->sequence;
    const sb_sampling *sampling = &sequence->chain.sampling;
    const uint32_t next = sb_chunk_position(chunk, output) + 1;
    const bool masks = sb_sampler_chain_masks(&sequence->chain);
    if (next < sequence->length || next == sequence->final_length ||
        (sb_sampling_is_greedy(sampling) && !masks))
        return;
    sb_device_sampler_add(&session->device_sampler, sampling, sequence->tokens, next, output);
    if (masks)
        chunk->masked = sb_device_sampler_add_mask(&session->device_sampler);
}

/* A read starts at the first row, so the outputs that stay on the device are placed before `back`. Returns
 * where they start. */
static uint32_t place_chunks(sb_session *session, bool recorded, uint32_t back) {
    sb_batch *batch = &session->batch;
    for (uint32_t index = 0; index < batch->chunk_count; index++) {
        sb_chunk *chunk = &batch->chunks[index];
        if (sb_sequence_is_recorded(chunk->sequence) != recorded)
            continue;
        const bool stays = stays_on_device(session, chunk);
        back -= stays ? chunk->outputs : 0;
        chunk->is_on_host = !stays;
        chunk->first_output = stays ? back : batch->logits_rows;
        batch->logits_rows += stays ? 0 : chunk->outputs;
        for (uint32_t i = 0; i < chunk->outputs; i++) {
            const uint32_t output = chunk->first_output + i;
            session->runner.output_rows[output] = chunk->end_row - chunk->outputs + i;
            if (stays)
                ask_for_draw(session, chunk, output);
        }
    }
    return back;
}

static void place_outputs(sb_session *session) {
    const uint32_t outputs = session->runner.step.outputs;
    session->batch.logits_rows = 0;
    sb_device_sampler_clear(&session->device_sampler);
    const uint32_t first_aside = place_chunks(session, true, outputs);
    session->batch.aside_rows = outputs - first_aside;
    place_chunks(session, false, first_aside);
}

/* Decoding rows go first, so that a long prompt never holds up a reply that has begun. */
void sb_session_fill_batch(sb_session *session) {
    choose_pass(session);
    if (session->drafter)
        sb_plan_drafts(session);
    sb_runner_begin_step(&session->runner);
    session->batch.chunk_count = 0;
    session->batch.number++;
    for (sb_sequence *sequence = session->running.first; sequence; sequence = sequence->next)
        if (sb_sequence_is_decoding(sequence))
            add_chunk(session, sequence, offered_rows(sequence));
    if (rows_left(session))
        add_long_prompts(session, add_short_prompts(session, (uint64_t)rows_left(session) * DOUBLING_DEPTH));
    place_outputs(session);
}
