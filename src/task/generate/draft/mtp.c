/* Drafts with the model's own MTP head. Its row at a position takes the model's state there and the next
 * token, and gives the token after that. Its keys lie in the sequence's own pages, so the head goes over the
 * rows of every step once their next tokens are known. A draft's later tokens take the head's own state in
 * place of the model's. */
#include "task/generate/session.h"

#include "base/memory.h"
#include "model/blocks/mtp.h"

#include <stdlib.h>

typedef struct mtp_drafter {
    sb_mtp_pass pass;
    uint64_t observed;     /* the number of the batch that `next_tokens` belong to */
    int32_t next_tokens[]; /* by row */
} mtp_drafter;

/* The sequences whose drafts the runner's outputs lengthen. */
typedef struct draft_round {
    sb_sequence *sequences[SAMEBITS_MOST_DRAFT_TOKENS];
    uint32_t count;
    uint32_t done; /* tokens of each draft */
} draft_round;

static sb_status open_drafter(sb_session *session, sb_builder *builder) {
    const size_t rows = builder->program->limits.rows;
    mtp_drafter *self = session->drafter_state =
        sb_allocate(1, sizeof *self + rows * sizeof(int32_t), builder->error);
    SB_TRY_MEMORY(self);
    self->pass = sb_record_mtp(&session->model->text, session->passes[SB_FIRST_PASS].states, builder);
    return builder->status;
}

static void close_drafter(sb_session *session) {
    free(session->drafter_state);
}

static void observe(const sb_chunk *chunk, uint32_t first_new) {
    (void)first_new;
    sb_sequence *sequence = chunk->sequence;
    const sb_session *session = sequence->session;
    mtp_drafter *self = session->drafter_state;
    const sb_step_sequence *rows = &session->runner.sequences[chunk - session->batch.chunks];
    for (uint32_t row = rows->first_row; row < chunk->end_row; row++) {
        const uint32_t next = session->runner.positions[row] + 1;
        self->next_tokens[row] = sequence->tokens[SB_MIN(next, sequence->length - 1)];
    }
    sequence->drafting.row = chunk->end_row - 1 - (chunk->end - chunk->sound_end);
    self->observed = session->batch.number;
}

/* The later tokens' keys need a page that the sequence holds already. */
static uint32_t wish(sb_sequence *sequence) {
    const sb_session *session = sequence->session;
    const sb_step *step = &session->runner.step;
    const uint32_t computed = sequence->lease.computed, row = sequence->drafting.row;
    const bool has_state = ((const mtp_drafter *)session->drafter_state)->observed == session->batch.number &&
                           sequence->last_turn == session->batch.number && row < step->rows &&
                           step->positions[row] + 1 == computed;
    return has_state ? 1 + SB_ROUND_UP(computed, SB_BLOCK_KEYS) - computed : 0;
}

/* The runner's tokens must say where each row's state is, and are then replaced by `tokens`. */
static sb_status take_states(sb_session *session, const int32_t *tokens, sb_error *error) {
    const sb_mtp_pass *pass = &((const mtp_drafter *)session->drafter_state)->pass;
    SB_TRY(sb_runner_run(&session->runner, pass->pick_op, pass->pick_op + 1, error));
    memcpy(session->runner.tokens, tokens, session->runner.step.rows * sizeof *tokens);
    return SAMEBITS_OK;
}

/* Sampling as the sequence will, with the same noise, gives its token wherever the head's logits are close.
 */
static sb_status lengthen_drafts(sb_session *session, const draft_round *round, sb_error *error) {
    const sb_text_pass *pass = &((const mtp_drafter *)session->drafter_state)->pass.head;
    sb_device_sampler *device = &session->device_sampler;
    bool on_host[SB_COUNT(round->sequences)], any_on_host = false;
    sb_device_sampler_clear(device);
    for (uint32_t i = 0; i < round->count; i++) {
        const sb_sequence *sequence = round->sequences[i];
        const sb_sampling *sampling = &sequence->chain.sampling;
        const uint32_t length = sequence->length + round->done;
        on_host[i] =
            !sb_sampling_is_greedy(sampling) && !sb_device_sampler_has_room(device, sampling, length, 1);
        any_on_host |= on_host[i];
        if (!on_host[i] && !sb_sampling_is_greedy(sampling))
            sb_device_sampler_add(device, sampling, sequence->tokens, length, i);
    }
    SB_TRY(sb_runner_run(&session->runner, pass->first_op, pass->end_op, error));
    SB_TRY(sb_device_sampler_draw(device, &session->runner, pass, error));
    sb_row_view view;
    SB_TRY(sb_runner_view(&session->runner, pass->best_tokens, round->count, &view, error));
    for (uint32_t i = 0; i < round->count; i++) {
        sb_sequence *sequence = round->sequences[i];
        const int32_t best = sb_view_token(view, i);
        sequence->tokens[sequence->length + round->done] = SB_MAX(best, 0);
        on_host[i] &= best >= 0;
    }
    if (any_on_host)
        SB_TRY(sb_runner_view(&session->runner, pass->logits, round->count, &view, error));
    for (uint32_t i = 0; i < round->count; i++) {
        sb_sequence *sequence = round->sequences[i];
        const uint32_t length = sequence->length + round->done;
        if (on_host[i])
            sequence->tokens[length] = sb_sample(session->samplers[0], &sequence->chain.sampling,
                                                 sb_view_row(view, i), sequence->tokens, length);
    }
    return SAMEBITS_OK;
}

/* Runs the head over the last step's rows. Without a draft to make, it stops once their keys are stored. */
static sb_status follow_step(sb_session *session, draft_round *round, sb_error *error) {
    const mtp_drafter *self = session->drafter_state;
    sb_runner *runner = &session->runner;
    for (sb_sequence *sequence = session->running.first; sequence; sequence = sequence->next) {
        if (sequence->draft_tokens) {
            runner->output_rows[round->count] = sequence->drafting.row;
            round->sequences[round->count++] = sequence;
        }
    }
    runner->step.outputs = round->count;
    for (uint32_t row = 0; row < runner->step.rows; row++)
        runner->tokens[row] = (int32_t)row;
    SB_TRY(sb_runner_run(runner, self->pass.first_op, self->pass.pick_op, error));
    SB_TRY(take_states(session, self->next_tokens, error));
    return round->count ? lengthen_drafts(session, round, error)
                        : sb_runner_run(runner, self->pass.head.first_op, self->pass.stored_op, error);
}

/* Makes a step of one row for each draft that goes on. */
static sb_status follow_drafts(sb_session *session, draft_round *round, sb_error *error) {
    const draft_round last = *round;
    int32_t tokens[SB_COUNT(round->sequences)];
    *round = (draft_round){.done = last.done + 1};
    sb_runner_begin_step(&session->runner);
    for (uint32_t i = 0; i < last.count; i++) {
        sb_sequence *sequence = last.sequences[i];
        if (sequence->draft_tokens == round->done)
            continue;
        const uint32_t position = sequence->lease.computed + last.done;
        const int32_t own_state = -1 - (int32_t)sequence->drafting.row;
        sb_sequence_rows added = {position, .rows = 1, .tokens = &own_state, .skips_ngrams = true,
                                  .outputs = 1};
        added.tables[SB_CACHE_PAGED] = sb_cache_rows(&sequence->lease, position + 1).tables[SB_CACHE_PAGED];
        if (!sb_runner_has_room(&session->runner, &added)) {
            sequence->draft_tokens = round->done;
            continue;
        }
        sequence->drafting.row = sb_runner_add(&session->runner, added);
        sb_place_rows(sequence, sequence->drafting.row, sequence->drafting.row + 1);
        tokens[round->count] = sequence->tokens[position + 1];
        round->sequences[round->count++] = sequence;
    }
    if (!round->count)
        return SAMEBITS_OK;
    SB_TRY(take_states(session, tokens, error));
    return lengthen_drafts(session, round, error);
}

static uint32_t propose(sb_session *session) {
    if (((const mtp_drafter *)session->drafter_state)->observed != session->batch.number ||
        !session->batch.number)
        return 0;
    const bool has_read = session->runner.step.rows != session->runner.step.outputs;
    draft_round round = {0};
    sb_error ignored; /* the step that follows reports any fault of the device */
    sb_status status = follow_step(session, &round, &ignored);
    while (status == SAMEBITS_OK && round.count)
        status = follow_drafts(session, &round, &ignored);
    for (sb_sequence *sequence = session->running.first; status != SAMEBITS_OK && sequence;
         sequence = sequence->next)
        sequence->draft_tokens = 0;
    return has_read ? 0 : round.done;
}

const sb_drafter sb_mtp_drafter = {.usual_tokens = 3,
                                   .open = open_drafter,
                                   .close = close_drafter,
                                   .wish = wish,
                                   .propose = propose,
                                   .observe = observe};
