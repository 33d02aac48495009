/* A generation, in no protocol's terms. A protocol fills in the request, has the job prepared, planned and
 * submitted, and writes out what its choices report. All of this runs on the connection's thread. */
#ifndef SB_SERVER_GENERATION_H
#define SB_SERVER_GENERATION_H

#include "common/buffer.h"
#include "common/json.h"
#include "server/jobs/text_job.h"

enum { MOST_STOPS = 64, MOST_CHOICES = 1024, MOST_ALTERNATIVES = 20 };

/* A prompt comes as a text, or as token ids for free(). */
typedef struct prompt {
    sb_text text;
    int32_t *tokens;
    size_t count;
} prompt;

typedef enum tool_choice { TOOLS_AUTO, TOOLS_NONE, TOOLS_REQUIRED } tool_choice;

/* The job frees the prompts, the biases, the allowed and stop tokens, `parsed_schema` and the list of
 * choices. All else must outlive it. */
typedef struct generation_request {
    prompt *prompts;
    size_t prompt_count, choices_each;
    uint32_t encode_flags;

    /* A chat has these instead, in the form of samebits_chat_request, and they make its one prompt. */
    json_t *messages, *tools, *variables;
    samebits_chat_ending ending;
    int64_t time;
    bool skips_reasoning, wants_reasoning; /* an effort implies the second */
    const char *reasoning_effort;          /* the template's word for it; NULL leaves its default */

    /* It starts as the model's defaults, and also asks for scores and receipts. A zero in `top_p` keeps one
     * token, and one in `repeat_window` turns the penalty off. */
    samebits_request sampling;
    float lora_scales[SAMEBITS_MOST_LORAS]; /* which `sampling` points to, if it has any */
    size_t key;                             /* only requests with the same API key share a prefix cache */
    const char *stops[MOST_STOPS];
    size_t stop_lengths[MOST_STOPS], stop_count;
    bool keeps_stop, ignores_end;

    bool wants_json, one_call;
    json_t *schema;                  /* of that JSON; NULL for any object */
    json_t *parsed_schema;           /* the same, if it came as a text */
    samebits_grammar_options answer; /* GBNF, a regular expression or choices, instead of JSON */
    const char *constraint_field;    /* what a refusal calls it, if not by the protocol's usual name */
    tool_choice tool_choice;
    const json_t *tool; /* the name of the one tool to call, or NULL */

    bool streams, echoes;
    bool lists_tokens; /* the reply has their ids, so a token is news even if it adds no text */
} generation_request;

/* The part of a request that a failure is about. */
typedef enum generation_fault {
    FAULT_PROMPT,
    FAULT_LENGTH, /* of the prompt */
    FAULT_STOPS,
    FAULT_SCHEMA,
    FAULT_TOOLS,
    FAULT_TOOL_CHOICE,
    FAULT_SCORES,
    FAULT_RECEIPTS,
    FAULT_COUNT
} generation_fault;

/* A stretch of a choice's text. Neighbours of one kind are joined, and a call is always followed by the
 * start of its arguments. */
typedef struct choice_event {
    samebits_reply_kind kind;
    size_t start, length;
} choice_event;

typedef enum choice_finish { CHOICE_OPEN, CHOICE_ENDED, CHOICE_CALLED, CHOICE_CUT_SHORT } choice_finish;

/* Scores count the echoed prompt's tokens first, and reach only as far as no stop string can claim. */
typedef struct choice_counts {
    size_t tokens, scores, calls;
} choice_counts;

/* One run, as its connection sees it. Its news is its events, and what lies between `told` and `known`. */
typedef struct choice {
    size_t index;
    const prompt *prompt;
    text_run *run;
    uint64_t call_id; /* of its first tool call; those that follow count on from it */
    buffer text;
    choice_event *events;
    size_t event_count, event_capacity;
    choice_counts told, known;
    bool is_opened, is_closed; /* it has been reported before, and this report is its last */
    choice_finish finish;
    sb_text stop;            /* the stop string that ended it, or empty */
    size_t reasoning_tokens; /* up to the last one that added to the reasoning */

    /* The rest is the job's own. */
    const samebits_reply_options *decoding;
    samebits_reply_decoder *decoder;
    run_progress seen;
    size_t echoed, echo_bytes;
    size_t *starts; /* of each scored token in the text, and the end of the last; NULL without scores */
    size_t counted_bytes, counted_characters;
} choice;

/* A chat's pictures. It starts zeroed. */
typedef struct bitmaps {
    const samebits_bitmap **items;
    size_t count, capacity;
    uint64_t pixels;
    json_t *messages; /* as the template takes them; NULL without pictures */
} bitmaps;

typedef struct generation {
    text_job job;
    generation_request request;
    /* The protocol's writers. Only a stream calls the first: for each token that brings news, and when a
     * choice closes. The second ends the reply, and without a stream it finds all the news untold. */
    void (*put_news)(struct generation *self, choice *news, buffer *out);
    void (*put_ending)(struct generation *self, buffer *out);

    uint64_t id; /* random, but for a batch's */
    generation_fault fault;
    samebits_chat_prompt chat;
    bitmaps pictures;
    samebits_reply_options reply;
    samebits_grammar *grammar;
    int32_t *stop_tokens; /* the request's and the model's */
    samebits_hash cache_salt;
    choice *choices; /* those of the first prompt, then those of the second, and so on */
    size_t closed_count;
} generation;

typedef struct generation_usage {
    size_t prompt_tokens, cached_tokens, generated_tokens;
} generation_usage;

/* A member of the function in an item of the tools. */
static inline const json_t *function_member(const json_t *tool, const char *name) {
    return json_object_get(json_object_get(tool, "function"), name);
}

/* generation.c */
samebits_request default_sampling(const served_model *model);

/* The first takes a zeroed job that has its model, and gives the request its defaults. */
sb_status generation_open(generation *self, size_t prompt_count, sb_error *error);
void generation_release(job *work);

/* Checks the prompts against the context, and makes a run for each choice. A failure sets `fault`. */
sb_status generation_plan(generation *self, sb_error *error);

/* Writes what has come since the last call, without waiting. True once the ending is written too. */
bool generation_follow(generation *self, buffer *out);
generation_usage generation_count(const generation *self);

/* prompts.c. Makes the prompts' tokens and the grammar, before the plan. A failure sets `fault`. */
sb_status generation_prepare(generation *self, sb_error *error);

/* bitmaps.c. Decodes the image_url parts of the messages. Release them even after a failure. */
sb_status bitmaps_take(bitmaps *self, const json_t *messages, const served_model *model, sb_error *error);
void bitmaps_release(bitmaps *self);

/* choice.c. Takes the next token that was seen, or the ending. False if neither is there or memory is out. */
bool choice_advance(generation *owner, choice *self);

/* Writes, as a JSON object, what `verify` needs beside a closed choice's tokens to make its text again. */
void choice_put_decoding(const choice *self, buffer *out);

/* Where a scored token starts in the text, in characters. Ask for the places in order. */
size_t choice_offset(choice *self, size_t place);

#endif
