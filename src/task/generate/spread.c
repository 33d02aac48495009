/* Shares a step's work on the host among threads, each with a sampler of its own. */
#include "task/generate/session.h"

#include <stdatomic.h>

/* Sampling fewer logits than this takes less time than waking a thread. */
#define LOGITS_PER_THREAD 32768

typedef struct spread_job {
    sb_sampler *const *samplers;
    sb_item_work *work;
    const void *context;
    uint32_t count;
    atomic_uint *next;
} spread_job;

/* The team's items are the samplers, so that no two threads have the same one. */
static void work_with_sampler(const void *context, uint32_t first, uint32_t end) {
    const spread_job *job = context;
    (void)end;
    for (uint32_t item; (item = atomic_fetch_add(job->next, 1)) < job->count;)
        job->work(job->context, job->samplers[first], item);
}

/* Returns how many samplers can work. If memory or threads are short, fewer do the same work. */
static uint32_t enlist_samplers(sb_session *session, uint32_t items, uint32_t rows) {
    const uint32_t vocabulary = session->model->text.vocabulary;
    const uint32_t threads = SB_MIN(session->model->device->threads, SB_MOST_SAMPLERS);
    const uint64_t wanted = SB_MIN(SB_MIN(threads, items), (uint64_t)rows * vocabulary / LOGITS_PER_THREAD);
    if (wanted < 2 || (!session->team && sb_team_start(threads, &session->team, NULL) != SAMEBITS_OK))
        return 1;
    uint32_t count = 1;
    for (; count < wanted; count++) {
        if (!session->samplers[count])
            session->samplers[count] = sb_sampler_create(vocabulary, NULL);
        if (!session->samplers[count])
            break;
    }
    return count;
}

void sb_session_spread(sb_session *session, sb_item_work *work, const void *context, uint32_t items,
                       uint32_t rows) {
    atomic_uint next = 0;
    const spread_job job = {session->samplers, work, context, items, &next};
    const uint32_t samplers = enlist_samplers(session, items, rows);
    if (samplers > 1)
        sb_team_run(session->team, samplers, work_with_sampler, &job);
    else
        work_with_sampler(&job, 0, 1);
}
