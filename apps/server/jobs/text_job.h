/* The sequences of one request, as the device thread and the connection share them. */
#ifndef SB_SERVER_TEXT_JOB_H
#define SB_SERVER_TEXT_JOB_H

#include "server/jobs/service.h"

typedef struct run_progress {
    size_t token_count, score_count, cached;
    samebits_finish finish;
    double first_token; /* when it came, by sb_seconds */
    bool is_released;   /* its sequence is gone, and its receipt is made */
} run_progress;

/* The arrays have room for all that can come and only grow, so what `progress` counts can be read without the
 * lock. A slow reader therefore holds up nothing. */
typedef struct text_run {
    samebits_request request;
    int32_t *tokens;
    samebits_score *scores; /* [1 + alternatives] a token */
    char *receipt;
    /* The rest is under the lock. */
    samebits_sequence *sequence;
    run_progress progress;
    bool is_cut; /* the connection wants just `kept` tokens */
    size_t kept;
    double grammar_seconds; /* these two are the device thread's own */
    double slow_seconds;    /* its grammar's for its last token, if that was slow, or else 0 */
} text_run;

typedef struct text_job {
    job work;
    text_run *runs;
    size_t count;
    bool is_eager; /* each token is news */
    size_t started, unfinished, released;
} text_job;

/* Ends a run. One with a receipt waits for this even when it has finished, since a stop string may lie
 * further back. */
void text_run_cut(text_job *self, text_run *run, size_t kept);

#endif
