/* Generation. samebits.h gives the conventions.
 *
 * Submit requests to a session, step it while it is busy, and read each sequence's tokens. No option of a
 * session, and no other sequence in it, changes a bit of a sequence's logits or tokens.
 * Callbacks run inside samebits_session_step, and must not call the session or its sequences. */
#ifndef SAMEBITS_GENERATION_H
#define SAMEBITS_GENERATION_H

#include "grammar.h"
#include "vision.h"

typedef struct samebits_session samebits_session;
typedef struct samebits_sequence samebits_sequence;

/* One f32 result of one op, over the rows of one step. */
typedef struct samebits_trace_record {
    uint64_t step;
    uint32_t index;  /* of the op in the model's program */
    uint32_t result; /* among the op's results */
    const char *op;
    const char *label;
    uint32_t rows;
    uint32_t width;
    uint64_t hash;
    float largest; /* magnitude; a NaN counts as largest */
} samebits_trace_record;

#define SAMEBITS_NO_DRAFTS UINT32_MAX

typedef struct samebits_session_options {
    size_t size;
    uint32_t context;   /* most tokens in a sequence; default: the trained context, within cache_tokens */
    uint32_t sequences; /* most that run at once, while the rest queue; default 1 */
    /* Most rows in one step, but for a picture of Gemma's. Default: 512, or 2048 on a GPU, or what suits the
     * placement. */
    uint32_t batch_rows;
    /* Shared by all sequences, and at least one context. By default it grows with use, as far as the device
     * has free memory. When it runs out, the youngest sequences wait, and are recomputed later. */
    uint32_t cache_tokens;
    void (*trace)(void *context, const samebits_trace_record *record); /* makes steps slow */
    void *trace_context;
    bool keep_cache; /* sequences that start alike share their cache, which outlasts them */
    /* Most tokens that a sequence drafts in one step, or SAMEBITS_NO_DRAFTS. They come from the draft model,
     * else from the model's MTP head, and else from its own text. Defaults: 7, 3 and none. */
    uint32_t draft_tokens;
    samebits_model *draft_model; /* a smaller one with the same tokenizer, which must outlive the session */
} samebits_session_options;

SAMEBITS_API samebits_status samebits_session_create(samebits_model *model,
                                                     const samebits_session_options *options,
                                                     samebits_session **session, samebits_error *error);

/* Also frees the sequences that are left. */
SAMEBITS_API void samebits_session_free(samebits_session *session);

/* Gets the logits that follow the token at `position`, in order of position. Returning false cancels the
 * sequence. */
typedef bool (*samebits_logits_callback)(void *context, size_t position, const float *logits);

enum { SAMEBITS_MOST_DRAFT_TOKENS = 31, SAMEBITS_MOST_ALTERNATIVES = 64 };

/* These two are passed in arrays, so they have no size and will never grow. */
typedef struct samebits_logit_bias {
    int32_t token;
    float bias;
} samebits_logit_bias;

typedef struct samebits_score {
    int32_t token;
    double log_probability; /* as samebits_log_probability gives it, before any penalty, bias or grammar */
} samebits_score;

/* docs/reference/sampling.md defines the sampling fields. Zero turns each filter off. */
typedef struct samebits_request {
    size_t size;
    const int32_t *tokens;
    size_t token_count;
    size_t max_new_tokens; /* 0 only computes the prompt */
    const int32_t *stop_tokens;
    size_t stop_count;

    uint64_t seed;
    float temperature; /* 0 takes the likeliest token */
    uint32_t top_k;
    float top_p;
    float min_p;
    float repeat_penalty;
    uint32_t repeat_window; /* default 64 */

    samebits_logits_callback on_logits;
    void *logits_context;
    size_t logits_from; /* the first position wanted; token_count - 1 gives just those that are sampled */

    float presence_penalty; /* these two count generated tokens only */
    float frequency_penalty;
    /* Each token at most once. A token that the model suppresses has -1000, unless it is among these. */
    const samebits_logit_bias *biases;
    size_t bias_count;
    /* It must outlive the sequence. A stop token can follow only a complete output. */
    const samebits_grammar *grammar;

    bool score_output; /* report the log-probability of each generated token */
    bool score_prompt; /* and of each token of the prompt but the first, which bypasses the shared cache */
    uint32_t alternatives; /* how many of the likeliest tokens to report beside each */
    bool receipt;          /* keep what samebits_sequence_receipt needs */

    const char *cache_salt;   /* terminated; only requests with equal salts share cache, and NULL equals "" */
    uint64_t no_shared_cache; /* if set, it neither reads what others left, nor leaves anything */
    const int32_t *allowed_tokens; /* if there are any, no other is chosen, not even a stop token */
    size_t allowed_count;
    size_t min_new_tokens; /* none of so many is a stop token, unless no other token may be chosen */

    /* Each `image_token` of the prompt stands for the next row of these pictures. A chat's prompt names it.
     */
    const samebits_bitmap *const *images;
    size_t image_count;
    int64_t image_token;

    /* A scale for each of the model's LoRA adapters, where 0 leaves one out. With none, those that it was
     * loaded with. */
    const float *lora_scales;
    size_t lora_scale_count;
} samebits_request;

/* Copies the request and queues it. The queue has no limit. A request that fits the session's context but not
 * the model's `most_context` is refused, and one with more new tokens than both hold ends with the smaller.
 */
SAMEBITS_API samebits_status samebits_session_submit(samebits_session *session,
                                                     const samebits_request *request,
                                                     samebits_sequence **sequence, samebits_error *error);

/* Whether a step would compute anything. */
SAMEBITS_API bool samebits_session_busy(const samebits_session *session);

/* Computes one batch of rows. Only a fault of the device is returned here, and it ends the sequences of
 * that batch. A failure of one sequence is returned by samebits_sequence_read. */
SAMEBITS_API samebits_status samebits_session_step(samebits_session *session, samebits_error *error);

typedef struct samebits_session_stats {
    size_t size;
    uint64_t running, waiting;                     /* sequences, now */
    uint64_t cache_tokens;                         /* the capacity; these three count whole pages */
    uint64_t cache_tokens_used, cache_tokens_kept; /* by running sequences, and only for later ones */

    /* Totals since the session was created. */
    uint64_t steps, rows;
    uint64_t prompt_tokens; /* of the sequences that have started */
    uint64_t cached_tokens; /* those of them that another sequence computed */
    uint64_t generated_tokens;
    uint64_t drafted_tokens, accepted_tokens;
    uint64_t evictions, recomputed_tokens;
    uint64_t picture_tiles; /* that the vision tower has encoded */
    double picture_seconds; /* that it took for them */

    uint64_t batch_rows; /* the option, or its default */
} samebits_session_stats;

SAMEBITS_API void samebits_session_get_stats(const samebits_session *session, samebits_session_stats *stats);

typedef enum samebits_finish {
    SAMEBITS_UNFINISHED = 0,
    SAMEBITS_FINISH_LENGTH = 1,  /* it has max_new_tokens */
    SAMEBITS_FINISH_STOP = 2,    /* its last token is a stop token */
    SAMEBITS_FINISH_CONTEXT = 3, /* it fills the context */
    SAMEBITS_FINISH_CANCELLED = 4,
    SAMEBITS_FINISH_FAILED = 5,
    SAMEBITS_FINISH_GRAMMAR = 6 /* its output is complete, and it has no stop token to say so */
} samebits_finish;

typedef struct samebits_output {
    size_t size;
    const int32_t *tokens; /* generated since the last read; valid until the next step */
    size_t token_count;
    size_t computed; /* positions so far, the prompt's included */
    samebits_finish finish;
    size_t cached; /* positions of the prompt that another sequence computed */
    /* A row for each token scored since the last read, in order of position, so the prompt's come first.
     * A row is the token's own score and then its alternatives, likeliest first. Valid until the next step.
     */
    const samebits_score *scores; /* [score_count][score_width] */
    size_t score_count, score_width;
    uint64_t cut_short;     /* 1 if it has finished, but its grammar had more to come */
    double grammar_seconds; /* spent so far on choosing its tokens under a grammar, for which the whole step
                               waits */
} samebits_output;

/* Fills `output`, and then returns the error that ended the sequence, if one did. */
SAMEBITS_API samebits_status samebits_sequence_read(samebits_sequence *sequence, samebits_output *output,
                                                    samebits_error *error);

/* The sequence waits before computing `position` until this is called again, and SIZE_MAX lets it run to its
 * end. Meanwhile it keeps its place among those that run, and its cache unless an older one needs it. */
SAMEBITS_API void samebits_sequence_hold(samebits_sequence *sequence, size_t position);

/* Ends the sequence and gives back its cache. Its tokens can still be read. */
SAMEBITS_API void samebits_sequence_cancel(samebits_sequence *sequence);

/* Cancels it first. */
SAMEBITS_API void samebits_sequence_free(samebits_sequence *sequence);

/* The natural logarithm of a token's probability under a row of finite logits, with the same bits
 * everywhere. NaN for an unknown id. */
SAMEBITS_API double samebits_log_probability(const float *logits, uint32_t vocabulary, int32_t token);

#endif
