/* The public functions of sessions and their sequences. */
#include "task/generate/session.h"
#include "api/create.h"
#include "api/sized.h"
#include "model/unapplied.h"

#include <math.h>
#include <stdlib.h>

samebits_status samebits_session_create(samebits_model *model, const samebits_session_options *options,
                                        samebits_session **session, samebits_error *error) {
    SB_NEED(model && session, "a model and a place for the result", error);
    *session = NULL;
    samebits_session_options ours;
    SB_TRY(sb_read_options(&ours, sizeof ours, options, error));
    SB_TRY(sb_refuse_unapplied(model->source, error));
    if (ours.draft_model)
        SB_TRY(sb_refuse_unapplied(ours.draft_model->source, error));
    SB_RETURN_CREATED(session, sb_session_open(*session, model, ours, error), samebits_session_free, error);
}

void samebits_session_free(samebits_session *session) {
    if (session)
        SB_WITH_DEFAULT_FPU(sb_session_close(session));
    free(session);
}

/* As biases, the model's suppressed tokens are in the receipt like any others. */
static sb_status submit(sb_session *session, samebits_request request, sb_sequence **sequence,
                        sb_error *error) {
    SB_TRY(sb_vision_check_request(session->model, &request, error));
    sb_logit_biases joined = {0};
    if (session->model->suppressed.count && (request.biases || !request.bias_count)) {
        SB_TRY(sb_join_biases(session->model->suppressed, &request, &joined, error));
        request.biases = joined.items;
        request.bias_count = joined.count;
    }
    const sb_status status = sb_session_submit(session, &request, sequence, error);
    free(joined.items);
    return status;
}

samebits_status samebits_session_submit(samebits_session *session, const samebits_request *request,
                                        samebits_sequence **sequence, samebits_error *error) {
    SB_NEED(session && sequence, "a session and a place for the sequence", error);
    *sequence = NULL;
    samebits_request ours;
    SB_TRY(sb_read_options(&ours, sizeof ours, request, error));
    SB_RETURN_WITH_DEFAULT_FPU(submit(session, ours, sequence, error));
}

bool samebits_session_busy(const samebits_session *session) {
    return session->record_count || sb_session_has_rows(session);
}

samebits_status samebits_session_step(samebits_session *session, samebits_error *error) {
    SB_NEED(session, "a session", error);
    SB_RETURN_WITH_DEFAULT_FPU(sb_session_step(session, error));
}

void samebits_session_get_stats(const samebits_session *session, samebits_session_stats *stats) {
    const sb_cache_pool *pool = &session->cache.pools[SB_CACHE_PAGED];
    samebits_session_stats ours = session->totals;
    ours.batch_rows = session->options.batch_rows;
    ours.running = session->running.count;
    ours.waiting = session->waiting.count;
    ours.cache_tokens = (uint64_t)pool->usable * SB_BLOCK_KEYS;
    ours.cache_tokens_used = (uint64_t)(pool->usable - pool->free_count - pool->idle_count) * SB_BLOCK_KEYS;
    ours.cache_tokens_kept = (uint64_t)pool->idle_count * SB_BLOCK_KEYS;
    sb_write_sized(stats, &ours, sizeof ours);
}

samebits_status samebits_sequence_read(samebits_sequence *sequence, samebits_output *output,
                                       samebits_error *error) {
    SB_NEED(sequence, "a sequence", error);
    SB_TRY(SB_CHECK_SIZE(output, samebits_output, score_width, error));
    const bool lags = sb_sequence_lags(sequence);
    const uint32_t length = sb_sequence_shown_length(sequence);
    const uint32_t reached = lags ? sequence->unrecorded - 1 : sequence->reached;
    const samebits_finish finish = lags && !sequence->error.status ? SAMEBITS_UNFINISHED : sequence->finish;
    samebits_output ours = {.tokens = sequence->tokens + sequence->delivered,
                            .token_count = length - sequence->delivered,
                            .computed = reached,
                            .finish = finish,
                            .cached = sequence->cached,
                            .cut_short = finish && sequence->chain.has_more,
                            .grammar_seconds = sequence->grammar_seconds};
    sb_scores *scores = &sequence->scores;
    if (scores->rows) {
        const uint32_t known = SB_MIN(reached + 1, SB_MIN(length, scores->end));
        ours.scores = scores->rows + (size_t)(scores->delivered - scores->first) * scores->width;
        ours.score_count = known - SB_MIN(known, scores->delivered);
        ours.score_width = scores->width;
        scores->delivered += (uint32_t)ours.score_count;
    }
    sb_write_sized(output, &ours, sizeof ours);
    sequence->delivered = length;
    if (error && sequence->error.status != SAMEBITS_OK)
        *error = sequence->error;
    return sequence->error.status;
}

void samebits_sequence_hold(samebits_sequence *sequence, size_t position) {
    sequence->held_at = (uint32_t)SB_MIN(position, UINT32_MAX);
}

double samebits_log_probability(const float *logits, uint32_t vocabulary, int32_t token) {
    if ((uint32_t)token >= vocabulary)
        return NAN;
    double result;
    SB_WITH_DEFAULT_FPU(result = sb_log_probability(logits, vocabulary, (uint32_t)token));
    return result;
}
