/* A session is a compiled model, its KV cache, and the sequences that use them. schedule.c decides which
 * sequences run, growth.c how large the cache is, batch.c which rows make the next step, step.c computes
 * those and hands out the results, and records.c works out scores and digests. */
#ifndef SB_TASK_GENERATE_SESSION_H
#define SB_TASK_GENERATE_SESSION_H

#include "base/os/team.h"
#include "base/sha256.h"
#include "base/sizes.h"
#include "runtime/cache/cache.h"
#include "task/generate/draft/drafter.h"
#include "task/generate/loras.h"
#include "task/generate/pictures.h"
#include "task/generate/sample/chain.h"
#include "task/generate/sample/device_sampler.h"
#include "task/model.h"

#define SB_MOST_SAMPLERS 16U

typedef struct samebits_session sb_session;
typedef struct samebits_sequence sb_sequence;

typedef struct sb_queue {
    sb_sequence *first;
    sb_sequence *last;
    size_t count;
} sb_queue;

/* The scores of the tokens at positions from `first` to before `end`. */
typedef struct sb_scores {
    samebits_score *rows;
    uint32_t width;
    uint32_t first, end;
    uint32_t delivered; /* the position of the first that the caller lacks */
} sb_scores;

struct samebits_sequence {
    sb_session *session;
    sb_queue *queue;
    sb_sequence *previous;
    sb_sequence *next;

    int32_t *tokens; /* the prompt, what was generated, and then the coming step's draft */
    uint32_t prompt_length;
    uint32_t length;
    uint32_t final_length;
    uint32_t draft_tokens; /* proposed for the coming step */
    uint32_t known;     /* a shadow's tokens from this position on may be taken back; else it is UINT32_MAX */
    uint32_t reached;   /* positions that have been in the cache, and whose results are handed out */
    uint32_t cached;    /* those of them that another sequence computed */
    uint32_t held_at;   /* the caller lets no position from this one on be computed */
    uint32_t delivered; /* tokens that the caller has */
    uint64_t last_turn; /* the last batch that served it, or after which it was admitted */
    bool started;
    sb_cache_lease lease;
    sb_pictures *pictures; /* NULL without any */
    float lora_scales[SAMEBITS_MOST_LORAS];

    sb_sampler_chain chain;
    double grammar_seconds;
    sb_drafting drafting;
    samebits_logits_callback on_logits;
    void *logits_context;
    uint32_t logits_from; /* UINT32_MAX without a callback */
    sb_scores scores;
    sb_digest *digests;  /* for a receipt: of the logits behind each generated token */
    uint32_t unrecorded; /* the position of the first token whose score or digest is still to come, or 0 */

    samebits_finish finish_at_final_length;
    samebits_finish finish;
    sb_error error;
};

/* A chunk is one sequence's rows in a step. Its outputs are its last rows. */
typedef struct sb_chunk {
    sb_sequence *sequence;
    uint32_t end;     /* the position after its last row */
    uint32_t end_row; /* and the step's row after it */
    uint32_t first_output, outputs;
    bool is_on_host; /* the step reads its logits back */
    sb_draw *masked; /* the draw whose mask is to be made while the device works, or NULL */
    /* The step's results follow. */
    uint32_t sound_end; /* the position after the last row that counts */
    uint32_t length;
    samebits_finish finish;
} sb_chunk;

/* A record is the score of the token at a position, and the digest of the logits before it. */
typedef struct sb_record {
    sb_sequence *sequence;
    uint32_t position;
    uint32_t row; /* of those logits */
} sb_record;

/* What the session knows about its runner's step. The arrays are sized once, for the session's limits. */
typedef struct sb_batch {
    uint64_t number; /* counts from 1 */
    uint32_t pass;   /* of all its rows */
    int32_t *best_tokens;
    sb_chunk *chunks;
    uint32_t chunk_count;
    uint32_t logits_rows; /* the outputs whose logits the host needs, which come first */
    uint32_t aside_rows;  /* those that the device sets aside for records, which come last */
    sb_row_view logits;
} sb_batch;

struct samebits_session {
    sb_model *model;
    samebits_session_options options;
    uint32_t batch_rows; /* that a step takes; only a picture that is seen whole goes beyond them */
    sb_runner runner;
    sb_text_pass passes[SB_PASSES];
    sb_batch batch;
    sb_device_sampler device_sampler;
    sb_record *records; /* between steps, those that wait for the rows that were set aside */
    uint32_t record_count;
    sb_id aside_logits; /* the buffer that those came from */
    sb_kv_cache cache;
    sb_picture_inputs picture_inputs;
    sb_picture_reader *picture_reader;
    sb_lora_scales lora_scales;
    uint64_t next_growth[SB_CACHE_CLASSES]; /* the first step at which each class tries again to grow */
    sb_team *team;                          /* NULL until a step has work for several samplers */
    sb_sampler *samplers[SB_MOST_SAMPLERS];
    samebits_session_stats totals;
    const sb_drafter *drafter; /* NULL without drafts */
    void *drafter_state;
    sb_pace pace;
    uint32_t provisional_tokens; /* the most that one step's drafts, or a shadow, may have to take back */

    /* `running` and `waiting` are in order of age, and all that run are older than all that wait. */
    sb_queue running;
    sb_queue waiting;
    sb_queue finished;
};

/* The session starts zeroed, but for a draft model's `provisional_tokens`. Call sb_session_close even after a
 * failure. */
sb_status sb_session_open(sb_session *session, sb_model *model, samebits_session_options options,
                          sb_error *error);
void sb_session_close(sb_session *session);

/* Call sb_sequence_destroy even after a failure. */
sb_status sb_sequence_create(sb_session *session, const samebits_request *request, sb_sequence **sequence,
                             sb_error *error);
void sb_sequence_destroy(sb_sequence *sequence);

sb_status sb_session_submit(sb_session *session, const samebits_request *request, sb_sequence **sequence,
                            sb_error *error);

/* Queues a sequence that has room in the cache, and schedules the session. */
void sb_session_queue(sb_sequence *sequence);

/* Gives the caches their first pages, or all if their size is fixed. */
sb_status sb_session_start_caches(sb_session *session, sb_error *error);

/* Grows the cache until it could hold one sequence of so many tokens. */
sb_status sb_session_fit(sb_session *session, uint32_t tokens, sb_error *error);

/* Grows the cache if the budget is overdrawn or would cost prefixes, and returns whether it is met now. */
bool sb_session_make_room(sb_session *session, sb_cache_budget budget);

/* Evicts and admits sequences, so that those that run have room for all the tokens that they have. */
void sb_session_schedule(sb_session *session);

/* The pages that are left once the running sequences have room for all their tokens. The budget is never
 * overdrawn after sb_session_schedule. */
sb_cache_budget sb_session_budget(const sb_session *session);

/* Takes what prefix caching has of the sequence's first positions. Returns false if it should wait a step for
 * more. */
bool sb_sequence_reuse(sb_sequence *sequence, uint32_t positions);

/* Starts the sequence anew in the long pass, once the first pass has no more results for it. Schedule the
 * session afterwards. */
void sb_sequence_choose_pass(sb_sequence *sequence);

/* Gives back the sequence's pages, unless it has finished already. Schedule the session afterwards. */
void sb_sequence_finish(sb_sequence *sequence, samebits_finish finish);

void sb_session_fill_batch(sb_session *session);
sb_status sb_session_step(sb_session *session, sb_error *error);

/* Does the items on as many threads as they are worth. `rows` is how many rows of logits they read in all. */
typedef void sb_item_work(const void *context, sb_sampler *sampler, uint32_t item);
void sb_session_spread(sb_session *session, sb_item_work *work, const void *context, uint32_t items,
                       uint32_t rows);

/* Once the step's tokens are chosen, makes the records whose logits are on the host, and lists the others. */
void sb_session_record(sb_session *session);

/* These make the records that were listed, for all sequences or for one. A failure ends their sequences;
 * schedule the session afterwards. */
sb_status sb_session_catch_up(sb_session *session, sb_error *error);
void sb_sequence_catch_up(const sb_sequence *sequence);

void sb_sequence_drop_records(const sb_sequence *sequence);

/* Whether any sequence has rows that could be computed now. */
bool sb_session_has_rows(const sb_session *session);

/* Runs the step one op at a time, and reports each f32 result to the session's trace callback. */
sb_status sb_run_traced(sb_session *session, const sb_text_pass *pass, sb_error *error);

static inline uint32_t sb_chunk_position(const sb_chunk *chunk, uint32_t output) {
    return chunk->end - chunk->outputs + (output - chunk->first_output);
}

static inline bool sb_sequence_is_recorded(const sb_sequence *sequence) {
    return sequence->scores.rows || sequence->digests;
}

/* A token comes together with its score, so the caller sees nothing of a step whose scores are missing. */
static inline bool sb_sequence_lags(const sb_sequence *sequence) {
    return sequence->unrecorded && sequence->scores.rows;
}

static inline uint32_t sb_sequence_shown_length(const sb_sequence *sequence) {
    return sb_sequence_lags(sequence) ? SB_MAX(sequence->unrecorded, sequence->prompt_length)
                                      : sequence->length;
}

static inline const sb_text_pass *sb_current_pass(const sb_session *session) {
    return &session->passes[session->batch.pass];
}

/* A pass starts by gathering its tokens' embeddings. */
static inline sb_id sb_embeddings_of(const sb_session *session, const sb_text_pass *pass) {
    return session->runner.program.ops[pass->first_op].gather.output;
}

/* Returns the first position that the sequence may not compute now. */
static inline uint32_t sb_sequence_barrier(const sb_sequence *sequence) {
    const bool is_long = sequence->lease.scope.pass == SB_LONG_PASS;
    return SB_MIN(sequence->pictures ? sb_before_split(sequence, sequence->held_at) : sequence->held_at,
                  is_long ? UINT32_MAX : sb_first_pass_end(&sequence->session->model->text));
}

/* Returns how many of the sequence's rows could be computed now. */
static inline uint32_t sb_sequence_ready_rows(const sb_sequence *sequence) {
    const uint32_t end = SB_MIN(sequence->length, sb_sequence_barrier(sequence));
    return end > sequence->lease.computed ? end - sequence->lease.computed : 0;
}

static inline bool sb_sequence_is_decoding(const sb_sequence *sequence) {
    return sequence->length > sequence->prompt_length && sequence->lease.computed + 1 == sequence->length;
}

static inline bool sb_sequence_can_join(const sb_sequence *sequence) {
    return sequence->lease.scope.pass == sequence->session->batch.pass && sb_sequence_ready_rows(sequence);
}

/* Returns how many of the sequence's tokens will never change. */
static inline uint32_t sb_sequence_known(const sb_sequence *sequence) {
    return SB_MIN(sequence->length, sequence->known);
}

/* Returns the position from which every row is an output. Rows recomputed after an eviction are none. */
static inline uint32_t sb_sequence_first_output(const sb_sequence *sequence) {
    const uint32_t sampled = sequence->length - (sequence->length < sequence->final_length);
    const uint32_t scored = sequence->scores.first < sequence->prompt_length ? 0 : UINT32_MAX;
    return SB_MAX(sequence->reached, SB_MIN(SB_MIN(sequence->logits_from, scored), sampled));
}

/* Returns how many positions prefix caching may supply. A row whose logits are wanted must be computed. */
static inline uint32_t sb_sequence_reusable(const sb_sequence *sequence) {
    return SB_MIN(sb_sequence_first_output(sequence), sb_sequence_known(sequence) - 1);
}

#endif
