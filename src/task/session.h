/* A compiled model with its cache, and the sequences that share them. session.c decides which sequences
 * run; step.c computes their rows. */
#ifndef SB_TASK_SESSION_H
#define SB_TASK_SESSION_H

#include "model/text_model.h"
#include "program/backend.h"
#include "task/pages.h"
#include "task/sampler.h"

/* The public samebits_model. */
typedef struct samebits_model {
    const sb_source *source;
    sb_device *device;
    sb_text_model text;
    void *loaded;
    samebits_hash hash; /* empty until it is asked for */
} sb_model;

typedef struct samebits_session sb_session;
typedef struct samebits_sequence sb_sequence;

typedef struct sb_queue {
    sb_sequence *first;
    sb_sequence *last;
    size_t count;
} sb_queue;

struct samebits_sequence {
    sb_session *session;
    sb_queue *queue;
    sb_sequence *previous;
    sb_sequence *next;

    int32_t *tokens; /* the prompt, then what was generated */
    uint32_t length;
    uint32_t final_length;
    uint32_t computed; /* positions that are in the cache */
    uint32_t cached;   /* those of them that an earlier sequence left there */
    uint32_t held_at;
    uint32_t delivered; /* tokens that the caller has */

    sb_page_list pages;
    uint32_t most_pages;

    int32_t *stop_tokens;
    size_t stop_count;
    sb_sampling sampling;
    samebits_logits_callback on_logits;
    void *logits_context;
    uint32_t logits_from; /* UINT32_MAX without a callback */

    samebits_finish finish_at_final_length;
    samebits_finish finish;
    sb_error error;
};

/* One sequence's share of a step. Its outputs are its last rows. */
typedef struct sb_share {
    sb_sequence *sequence;
    uint32_t rows;
    uint32_t outputs;
} sb_share;

/* The memory behind a step, sized once for the session's limits. */
typedef struct sb_batch {
    sb_step step;
    int32_t *tokens;
    uint32_t *positions;
    uint32_t *page_starts;
    uint32_t *pages;
    uint32_t *output_rows;
    int32_t *best_tokens;
    sb_share *shares;
    uint32_t share_count;
    uint32_t logits_rows; /* outputs up to the last whose logits the host needs */
} sb_batch;

struct samebits_session {
    sb_model *model;
    samebits_session_options options;
    sb_program program;
    sb_text_outputs outputs;
    void *executable;
    sb_sampler *sampler;
    sb_batch batch;
    uint64_t steps;

    sb_queue waiting;
    sb_queue running;
    sb_queue finished;

    sb_pages pages;
    uint32_t promised_pages; /* the most that the running sequences can come to hold */
};

/* The session starts zeroed. Call sb_session_close even after a failure. */
sb_status sb_session_open(sb_session *session, sb_model *model, samebits_session_options options,
                          sb_error *error);
void sb_session_close(sb_session *session);

sb_status sb_session_submit(sb_session *session, const samebits_request *request, sb_sequence **sequence,
                            sb_error *error);
sb_status sb_session_step(sb_session *session, sb_error *error);

/* Gives back its pages, which may let waiting sequences run. Does nothing to one that has finished. */
void sb_sequence_finish(sb_sequence *sequence, samebits_finish finish);
void sb_sequence_free(sb_sequence *sequence);

/* The rows that could be computed now. */
static inline uint32_t sb_sequence_ready_rows(const sb_sequence *sequence) {
    const uint32_t end = sequence->length < sequence->held_at ? sequence->length : sequence->held_at;
    return end > sequence->computed ? end - sequence->computed : 0;
}

#endif
