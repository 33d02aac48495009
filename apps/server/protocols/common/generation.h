/* What every protocol does with a generation, once it has put the request in the job's terms. */
#ifndef SB_SERVER_COMMON_GENERATION_H
#define SB_SERVER_COMMON_GENERATION_H

#include "server/http/fields.h"
#include "server/jobs/generation.h"

/* Makes the exchange's job: a struct of this size that starts with a generation. NULL is a refusal. */
void *generation_create(exchange *call, size_t size, size_t prompt_count);

/* `fields` has the protocol's name for each generation_fault. The first prepares the job, the second answers
 * with one that is prepared, and the third does both. */
bool generation_accept(exchange *call, const char *const fields[FAULT_COUNT]);
bool generation_start(exchange *call, const char *const fields[FAULT_COUNT]);
bool generation_answer(exchange *call, const char *const fields[FAULT_COUNT]);

/* The seconds from the request's arrival to the first token, and from then until now. */
typedef struct choice_times {
    double prompt, output;
} choice_times;

choice_times times_of(const exchange *call, const choice *timed);

/* Writes a choice's untold events of one kind as one member. False, with nothing written, if it has none. */
bool put_events(buffer *out, const char *name, const choice *news, samebits_reply_kind kind);

/* Whether a call's arguments spell an object, which those that were cut short do not. A lack of memory fails
 * the buffer. */
bool are_arguments_whole(sb_text arguments, buffer *out);

/* Writes a member that follows others. */
void put_receipt(buffer *out, const choice *closed);

/* sampling.c. The second reads the same fields under a prefix, such as "options.". */
bool read_sampling(exchange *call, generation_request *request);
bool read_sampling_in(exchange *call, const char *prefix, generation_request *request);
bool read_reasoning_effort(exchange *call, const char *name, generation_request *request);
bool read_stops(exchange *call, const char *name, generation_request *request);

/* The efforts in rising order, from "none", and then a NULL. */
enum { LEAST_EFFORT = 1, EFFORT_COUNT = 7 };
extern const char *const efforts[EFFORT_COUNT + 1];

/* roles.c. Replaces an effort that the model's template refuses by the nearest that it takes. */
bool fit_effort(exchange *call, generation_request *request);

/* completion_fields.c. Both read the fields that OpenAI, vLLM and llama-server have for any completion. The
 * second takes the default of max_tokens, or -1, and comes after any other field that constrains the output.
 */
bool read_choice_count(exchange *call, generation_request *request);
bool read_completion_fields(exchange *call, generation_request *request, int64_t most_tokens);

/* scores.c. Reads "logprobs" and "top_logprobs". */
bool read_chat_scores(exchange *call, generation_request *request);

/* Writes a list of a choice's untold tokens, each with its log-probability and its alternatives. */
void put_scored_tokens(buffer *out, const generation *self, const choice *news, bool with_ids);
void put_token_name(buffer *out, const served_model *model, int32_t token);

#define LOG_PROBABILITY "%.17g"

#endif
