/* The device thread's half of a generation: it starts the runs and copies out their tokens. */
#include "server/jobs/text_job.h"

#include "base/os/clock.h"

#include <math.h>
#include <string.h>

/* An ordinary grammar takes much less for a token. */
#define SLOW_SECONDS 0.005
/* While other jobs wait, a step takes a job's slow runs only until they add up to so much. */
#define TURN_SECONDS 0.1

void text_run_cut(text_job *self, text_run *run, size_t kept) {
    service *owner = self->work.model->owner;
    pthread_mutex_lock(&owner->lock);
    run->is_cut = true;
    run->kept = kept;
    pthread_cond_signal(&owner->device_wanted);
    pthread_mutex_unlock(&owner->lock);
}

static void note_finish(text_job *self, text_run *run, samebits_finish finish) {
    run->progress.finish = finish;
    self->unfinished--;
    self->work.model->sequences--;
    self->work.has_news = true;
}

static void note_grammar_time(served_model *model, text_run *run, double total) {
    const double seconds = total - run->grammar_seconds;
    run->grammar_seconds = total;
    if (seconds <= 0)
        return;
    run->slow_seconds = seconds > SLOW_SECONDS ? seconds : 0;
    model->slow_seconds += run->slow_seconds;
}

static void collect(text_job *self, text_run *run) {
    run_progress *progress = &run->progress;
    samebits_output output = {.size = sizeof output};
    if (samebits_sequence_read(run->sequence, &output, &self->work.error))
        return;
    if (output.token_count)
        memcpy(run->tokens + progress->token_count, output.tokens,
               output.token_count * sizeof *output.tokens);
    if (output.score_count)
        memcpy(run->scores + progress->score_count * output.score_width, output.scores,
               output.score_count * output.score_width * sizeof *output.scores);
    if (output.token_count && !progress->token_count)
        progress->first_token = sb_seconds();
    progress->token_count += output.token_count;
    progress->score_count += output.score_count;
    progress->cached = output.cached;
    note_grammar_time(self->work.model, run, output.grammar_seconds);
    self->work.has_news |= self->is_eager && output.token_count;
    if (output.finish)
        note_finish(self, run, output.finish);
}

static void release(text_job *self, text_run *run) {
    if (!run->progress.finish)
        note_finish(self, run, SAMEBITS_FINISH_CANCELLED);
    samebits_sequence_free(run->sequence);
    run->sequence = NULL;
    run->progress.is_released = self->work.has_news = true;
    self->released++;
}

static void tend_run(text_job *self, text_run *run) {
    if (!run->progress.finish && !run->is_cut)
        collect(self, run);
    if (run->is_cut && run->request.receipt &&
        samebits_sequence_receipt(run->sequence, run->kept, &run->receipt, &self->work.error))
        return;
    if (run->is_cut || (run->progress.finish && !run->request.receipt))
        release(self, run);
}

/* A request always has one sequence in the session's queue, but more only while an eighth of the places stay
 * free. So one with many prompts or choices cannot keep the others waiting. */
static void start_runs(text_job *self) {
    served_model *model = self->work.model;
    const uint32_t shared_places = model->owner->sequences - SB_DIVIDE_UP(model->owner->sequences, 8);
    while (self->started < self->count && (!self->unfinished || model->sequences < shared_places)) {
        text_run *run = &self->runs[self->started];
        if (samebits_session_submit(model->session, &run->request, &run->sequence, &self->work.error))
            return;
        self->started++;
        self->unfinished++;
        model->sequences++;
    }
}

static bool is_abandoned(const job *work) {
    return work->cancelled || work->error.status;
}

static bool tend(job *work) {
    text_job *self = (text_job *)work;
    for (size_t i = 0; i < self->started && !is_abandoned(work); i++)
        if (self->runs[i].sequence)
            tend_run(self, &self->runs[i]);
    if (!is_abandoned(work))
        start_runs(self);
    for (size_t i = 0; i < self->started && is_abandoned(work); i++)
        if (self->runs[i].sequence)
            release(self, &self->runs[i]);
    return is_abandoned(work) || self->released == self->count;
}

static bool busy(const served_model *model) {
    return samebits_session_busy(model->session);
}

/* Lets each job's first slow runs go on, until their grammars take so many seconds, and holds the others. */
static void admit_slow_runs(const served_model *model, double seconds) {
    for (const job *work = model->jobs; work; work = work->next) {
        const text_job *self = (const text_job *)work;
        double left = seconds;
        for (const text_run *run = self->runs; run < self->runs + self->started; run++) {
            if (!run->sequence || run->progress.finish || run->slow_seconds == 0)
                continue;
            samebits_sequence_hold(run->sequence, left > 0 ? SIZE_MAX : 0);
            left -= run->slow_seconds;
        }
    }
}

/* A whole step waits for each grammar in it. So runs with slow ones sit out steps, until the others have had
 * as much time as those took. */
static samebits_status step(served_model *model, samebits_error *error) {
    const double start = sb_seconds();
    bool is_owed = model->slow_seconds > 0;
    if (is_owed) {
        admit_slow_runs(model, 0);
        is_owed = busy(model);
    }
    if (!is_owed) {
        admit_slow_runs(model, model->jobs && model->jobs->next ? TURN_SECONDS : HUGE_VAL);
        /* Those that were admitted may wait for the cache of those that are held. */
        if (!busy(model))
            admit_slow_runs(model, HUGE_VAL);
    }
    const samebits_status status = samebits_session_step(model->session, error);
    model->slow_seconds = is_owed ? model->slow_seconds - (sb_seconds() - start) : 0;
    admit_slow_runs(model, HUGE_VAL);
    return status;
}

const job_runner text_runner = {tend, busy, .step = step};
