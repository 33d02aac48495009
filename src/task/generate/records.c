/* Works out scores, and the digests of receipts. Each is one long chain of sums over a row of logits, which
 * only the host is quick at, and no token depends on it. So where the device chooses the tokens, it sets the
 * logits aside, and the host reads and records them while the device runs the next step. */
#include "task/generate/session.h"

#include "base/fpu.h"

typedef struct record_job {
    const sb_record *records;
    sb_row_view logits;
} record_job;

static bool is_scored(const sb_sequence *sequence, uint32_t position) {
    return position >= sequence->scores.first && position < sequence->scores.end;
}

static bool is_digested(const sb_sequence *sequence, uint32_t position) {
    return sequence->digests && position >= sequence->prompt_length;
}

static void make_record(const void *context, sb_sampler *sampler, uint32_t item) {
    const record_job *job = context;
    const sb_sequence *sequence = job->records[item].sequence;
    const uint32_t position = job->records[item].position;
    const float *logits = sb_view_row(job->logits, job->records[item].row);
    const sb_scores *scores = &sequence->scores;
    if (is_scored(sequence, position))
        sb_score(sampler, logits, sequence->tokens[position], scores->width - 1,
                 scores->rows + (size_t)(position - scores->first) * scores->width);
    if (is_digested(sequence, position))
        sequence->digests[position - sequence->prompt_length] =
            sb_sha256_of(logits, sequence->chain.vocabulary * sizeof(float));
}

/* Makes the records from `first` on, and takes them off the list. */
static void make_records(sb_session *session, uint32_t first, sb_row_view logits) {
    const record_job job = {session->records + first, logits};
    const uint32_t count = session->record_count - first;
    sb_session_spread(session, make_record, &job, count, count);
    while (session->record_count > first)
        session->records[--session->record_count].sequence->unrecorded = 0;
}

static void list_records(sb_session *session, bool on_host, uint32_t first_output) {
    const sb_batch *batch = &session->batch;
    for (const sb_chunk *chunk = batch->chunks; chunk < batch->chunks + batch->chunk_count; chunk++) {
        sb_sequence *sequence = chunk->sequence;
        for (uint32_t i = 0; chunk->is_on_host == on_host && i < chunk->outputs; i++) {
            const uint32_t output = chunk->first_output + i, next = sb_chunk_position(chunk, output) + 1;
            if (next > chunk->sound_end || next >= chunk->length ||
                !(is_scored(sequence, next) || is_digested(sequence, next)))
                continue;
            session->records[session->record_count++] = (sb_record){sequence, next, output - first_output};
            sequence->unrecorded = sequence->unrecorded ? sequence->unrecorded : next;
        }
    }
}

void sb_session_record(sb_session *session) {
    session->aside_logits = sb_current_pass(session)->logits;
    list_records(session, true, 0);
    make_records(session, 0, session->batch.logits);
    list_records(session, false, session->runner.step.outputs - session->batch.aside_rows);
}

/* A sequence whose records are lost stays `unrecorded`, so that its caller never sees them. */
static sb_status catch_up_from(sb_session *session, uint32_t first, sb_error *error) {
    if (first == session->record_count)
        return SAMEBITS_OK;
    sb_row_view logits;
    sb_error cause;
    if (sb_runner_view_aside(&session->runner, session->aside_logits, &logits, &cause) == SAMEBITS_OK) {
        make_records(session, first, logits);
        return SAMEBITS_OK;
    }
    while (session->record_count > first) {
        sb_sequence *sequence = session->records[--session->record_count].sequence;
        sb_sequence_finish(sequence, SAMEBITS_FINISH_FAILED);
        sequence->finish = SAMEBITS_FINISH_FAILED; /* even if it had all its tokens */
        sequence->error = cause;
    }
    if (error)
        *error = cause;
    return cause.status;
}

sb_status sb_session_catch_up(sb_session *session, sb_error *error) {
    return catch_up_from(session, 0, error);
}

/* Moves the sequence's records to the end of the list, and returns where they start. */
static uint32_t single_out(const sb_sequence *sequence) {
    sb_record *records = sequence->session->records;
    uint32_t first = sequence->session->record_count;
    for (uint32_t i = sequence->unrecorded ? first : 0; i--;) {
        const sb_record record = records[i];
        if (record.sequence == sequence) {
            records[i] = records[--first];
            records[first] = record;
        }
    }
    return first;
}

/* The others' records stay, and keep the session busy until a step has made them. */
void sb_sequence_catch_up(const sb_sequence *sequence) {
    SB_WITH_DEFAULT_FPU(catch_up_from(sequence->session, single_out(sequence), NULL));
}

void sb_sequence_drop_records(const sb_sequence *sequence) {
    sequence->session->record_count = single_out(sequence);
}
