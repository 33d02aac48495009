/* Decides which sequences run. The oldest go first, and only the youngest is evicted. The KV cache holds any
 * one of them, so the oldest always reaches its end, and no sequence starves or deadlocks. */
#include "task/generate/session.h"

static void leave_queue(sb_sequence *sequence) {
    sb_queue *queue = sequence->queue;
    if (!queue)
        return;
    *(sequence->previous ? &sequence->previous->next : &queue->first) = sequence->next;
    *(sequence->next ? &sequence->next->previous : &queue->last) = sequence->previous;
    queue->count--;
}

/* A `next` of NULL is the queue's end. */
static void move_before(sb_queue *queue, sb_sequence *next, sb_sequence *sequence) {
    leave_queue(sequence);
    sequence->queue = queue;
    sequence->next = next;
    sequence->previous = next ? next->previous : queue->last;
    *(sequence->previous ? &sequence->previous->next : &queue->first) = sequence;
    *(next ? &next->previous : &queue->last) = sequence;
    queue->count++;
}

sb_cache_budget sb_session_budget(const sb_session *session) {
    sb_cache_budget budget = sb_cache_available(&session->cache);
    for (const sb_sequence *sequence = session->running.first; sequence; sequence = sequence->next)
        budget = sb_cache_charge(budget, &sequence->lease, 0, sequence->length);
    return budget;
}

void sb_sequence_choose_pass(sb_sequence *sequence) {
    if (sequence->lease.scope.pass == SB_LONG_PASS ||
        sb_sequence_reusable(sequence) < sb_first_pass_end(&sequence->session->model->text))
        return;
    sb_cache_release(&sequence->lease);
    sequence->lease.scope.pass = SB_LONG_PASS;
}

static void evict_youngest(sb_session *session) {
    sb_sequence *sequence = session->running.last;
    session->totals.evictions += sb_cache_release(&sequence->lease);
    move_before(&session->waiting, session->waiting.first, sequence);
}

/* Pages that running sequences hold cost the newcomer nothing, so it takes them at once, before their holders
 * leave. */
static bool admit_oldest(sb_session *session) {
    sb_sequence *sequence = session->waiting.first;
    const uint32_t held = sb_cache_held(&sequence->lease, sb_sequence_reusable(sequence));
    if (!sb_session_make_room(
            session, sb_cache_charge(sb_session_budget(session), &sequence->lease, held, sequence->length)))
        return false;
    move_before(&session->running, NULL, sequence);
    session->totals.prompt_tokens += sequence->started ? 0 : sequence->prompt_length;
    sequence->started = true;
    sequence->last_turn = session->batch.number;
    sb_sequence_reuse(sequence, held);
    return true;
}

void sb_session_schedule(sb_session *session) {
    while (!sb_session_make_room(session, sb_session_budget(session)))
        evict_youngest(session);
    while (session->waiting.first && session->running.count < session->options.sequences &&
           admit_oldest(session))
        continue;
}

bool sb_sequence_reuse(sb_sequence *sequence, uint32_t positions) {
    const bool settled = sb_cache_reuse(&sequence->lease, positions);
    const uint32_t gained = SB_MAX(sequence->lease.computed, sequence->reached) - sequence->reached;
    sequence->reached += gained;
    sequence->cached += gained;
    sequence->session->totals.cached_tokens += gained;
    return settled;
}

void sb_session_queue(sb_sequence *sequence) {
    sb_sequence_choose_pass(sequence);
    move_before(&sequence->session->waiting, NULL, sequence);
    sb_session_schedule(sequence->session);
}

sb_status sb_session_submit(sb_session *session, const samebits_request *request, sb_sequence **sequence,
                            sb_error *error) {
    sb_sequence *created = NULL;
    sb_status status = sb_sequence_create(session, request, &created, error);
    if (status == SAMEBITS_OK)
        status = sb_session_fit(session, created->length, error);
    if (status != SAMEBITS_OK) {
        sb_sequence_destroy(created);
        return status;
    }
    sb_session_queue(created);
    *sequence = created;
    return SAMEBITS_OK;
}

void sb_sequence_finish(sb_sequence *sequence, samebits_finish finish) {
    if (sequence->finish != SAMEBITS_UNFINISHED)
        return;
    sequence->finish = finish;
    sb_leave_drafter(sequence);
    sb_cache_release(&sequence->lease);
    move_before(&sequence->session->finished, NULL, sequence);
}

bool sb_session_has_rows(const sb_session *session) {
    for (const sb_sequence *sequence = session->running.first; sequence; sequence = sequence->next)
        if (sb_sequence_ready_rows(sequence))
            return true;
    return false;
}

void samebits_sequence_cancel(sb_sequence *sequence) {
    sb_sequence_catch_up(sequence);
    sb_sequence_finish(sequence, SAMEBITS_FINISH_CANCELLED);
    sb_session_schedule(sequence->session);
}

void samebits_sequence_free(sb_sequence *sequence) {
    if (!sequence)
        return;
    sb_sequence_drop_records(sequence);
    if (!sequence->finish)
        samebits_sequence_cancel(sequence);
    leave_queue(sequence);
    sb_sequence_destroy(sequence);
}
