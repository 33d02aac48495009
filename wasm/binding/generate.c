/* A reply to a prompt or to a chat's messages, a step at a time. */
#include "base/memory.h"
#include "binding.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_STOPS = 64 };

#define LARGEST_SEED ((INT64_C(1) << 53) - 1)

static struct generation {
    json_t *fields; /* the decoder's options point into these */
    samebits_chat_prompt prompt;
    const char *stops[MOST_STOPS];
    size_t stop_lengths[MOST_STOPS];
    samebits_grammar_options answer;
    samebits_grammar *grammar;
    samebits_reply_decoder *decoder;
    samebits_sequence *sequence;
    bool wants_receipt;
    const char *finish;
    size_t token_count;
} job;

/* As on the command line, a top-p of 0 keeps one token, and a window of 0 has no penalty. */
static sb_status read_sampling(call *own, samebits_request *request) {
    samebits_sampling usual;
    SB_TRY(default_sampling(&usual, &own->error));
    request->max_new_tokens = (size_t)take_integer(own, "maxTokens", 0, INT32_MAX, SIZE_MAX);
    request->temperature = (float)take_real(own, "temperature", 0, 1000, usual.temperature);
    const int64_t drawn = take_integer(own, "drawnSeed", 0, LARGEST_SEED, 0);
    request->seed =
        (uint64_t)take_integer(own, "seed", 0, LARGEST_SEED, request->temperature > 0 ? drawn : 0);
    request->top_k = (uint32_t)take_integer(own, "topK", 0, INT32_MAX, usual.top_k);
    const double top_p = take_real(own, "topP", 0, 1, -1);
    request->top_p = top_p < 0 ? usual.top_p : fmaxf((float)top_p, FLT_MIN);
    request->min_p = (float)take_real(own, "minP", 0, 1, usual.min_p);
    request->repeat_penalty = (float)take_real(own, "repeatPenalty", 0.001, 1000, usual.repeat_penalty);
    request->repeat_window = (uint32_t)take_integer(own, "repeatWindow", -1, INT32_MAX, usual.repeat_window);
    if (!request->repeat_window)
        request->repeat_penalty = 1;
    request->presence_penalty = (float)take_real(own, "presencePenalty", -100, 100, usual.presence_penalty);
    request->frequency_penalty =
        (float)take_real(own, "frequencyPenalty", -100, 100, usual.frequency_penalty);
    request->receipt = job.wants_receipt = take_switch(own, "receipt");
    if (!take_switch(own, "ignoreEos") && loaded.tokenizer)
        request->stop_tokens = samebits_tokenizer_end_tokens(loaded.tokenizer, &request->stop_count);
    return own->error.status;
}

static sb_status read_stops(call *own, samebits_reply_options *reply) {
    const json_t *stops = take_list(own, "stop", JSON_STRING);
    if (json_array_size(stops) > MOST_STOPS)
        return SB_FAIL(&own->error, ARGUMENT, "stop may have at most %d strings", MOST_STOPS);
    for (; reply->stop_count < json_array_size(stops); reply->stop_count++) {
        job.stops[reply->stop_count] = json_string_value(json_array_get(stops, reply->stop_count));
        job.stop_lengths[reply->stop_count] = json_string_length(json_array_get(stops, reply->stop_count));
    }
    return SAMEBITS_OK;
}

static bool is_constrained(void) {
    return job.answer.schema || job.answer.gbnf || job.answer.regex;
}

static sb_status prepare_chat(call *own, const char *messages, samebits_reply_options *reply) {
    const samebits_chat_request chat = {sizeof chat, messages, .tools = take_text(own, "tools"),
                                        .variables = take_text(own, "variables"),
                                        .time = take_integer(own, "time", 0, 9999999999, 0)};
    const samebits_chat_template_options options = {sizeof options, take_text(own, "template")};
    SB_TRY(end_reading(own));
    SB_TRY(need_tokenizer(own));
    samebits_chat_template *template;
    SB_TRY(samebits_chat_template_open(loaded.tokenizer, &options, &template, &own->error));
    const sb_status status = samebits_chat_template_apply(template, &chat, &job.prompt, &own->error);
    samebits_chat_template_close(template);
    SB_TRY(status);
    reply->prompt = job.prompt.text;
    reply->form = job.prompt.form;
    reply->tools = chat.tools;
    reply->schema = job.answer.schema;
    reply->answer = job.answer.gbnf || job.answer.regex ? &job.answer : NULL;
    reply->any_text = !is_constrained();
    return samebits_reply_grammar_create(loaded.tokenizer, reply, &job.grammar, &own->error);
}

static sb_status copy_tokens(const json_t *list, sb_error *error) {
    SB_TRY_MEMORY(job.prompt.tokens = sb_allocate(json_array_size(list), sizeof(int32_t), error));
    for (; job.prompt.token_count < json_array_size(list); job.prompt.token_count++) {
        const json_int_t token = json_integer_value(json_array_get(list, job.prompt.token_count));
        if (token < 0 || token > INT32_MAX)
            return SB_FAIL(error, ARGUMENT, "%" JSON_INTEGER_FORMAT " is no token id", token);
        job.prompt.tokens[job.prompt.token_count] = (int32_t)token;
    }
    return SAMEBITS_OK;
}

static sb_status prepare_prompt(call *own) {
    const json_t *text = take_string(own, "prompt"), *tokens = take_list(own, "tokens", JSON_INTEGER);
    SB_TRY(end_reading(own));
    if (text || is_constrained())
        SB_TRY(need_tokenizer(own));
    if (is_constrained())
        SB_TRY(samebits_grammar_create(loaded.tokenizer, &job.answer, &job.grammar, &own->error));
    if (!text)
        return copy_tokens(tokens, &own->error);
    return samebits_tokenizer_encode(loaded.tokenizer, json_string_value(text), json_string_length(text), 0,
                                     &job.prompt.tokens, &job.prompt.token_count, &own->error);
}

sb_status start_generation(call *own) {
    SB_TRY(need_part(own, loaded.session, "generate"));
    job = (struct generation){json_incref(own->taken), .prompt.size = sizeof job.prompt};
    samebits_request request = {.size = sizeof request};
    samebits_reply_options reply = {sizeof reply, job.stops, .stop_lengths = job.stop_lengths};
    SB_TRY(read_sampling(own, &request));
    SB_TRY(read_stops(own, &reply));
    job.answer = (samebits_grammar_options){sizeof job.answer, .schema = take_text(own, "schema"),
                                            .gbnf = take_text(own, "gbnf"), .regex = take_text(own, "regex")};
    if (!!job.answer.schema + !!job.answer.gbnf + !!job.answer.regex > 1)
        return SB_FAIL(&own->error, ARGUMENT, "give only one of schema, gbnf and regex");
    const char *messages = take_text(own, "messages");
    SB_TRY(messages ? prepare_chat(own, messages, &reply) : prepare_prompt(own));
    SB_TRY(samebits_reply_decoder_create(loaded.tokenizer, &reply, &job.decoder, &own->error));
    request.tokens = job.prompt.tokens;
    request.token_count = job.prompt.token_count;
    request.grammar = job.grammar;
    SB_TRY(samebits_session_submit(loaded.session, &request, &job.sequence, &own->error));
    return give(own, json_pack("{sI si}", "seed", (json_int_t)request.seed, "promptTokens",
                               (int)request.token_count));
}

static json_t *list_of_events(const samebits_reply *reply) {
    static const char *const kinds[] = {"text", "reasoning", "call", "arguments", "stop"};
    json_auto_t *list = json_array();
    for (size_t i = 0; i < reply->event_count; i++) {
        const samebits_reply_event *event = &reply->events[i];
        if (json_array_append_new(list, json_pack("[s s%]", kinds[event->kind],
                                                  event->length ? event->text : "", event->length)))
            return NULL;
    }
    return json_incref(list);
}

static const char *name_of_finish(samebits_finish finish) {
    if (finish == SAMEBITS_UNFINISHED)
        return NULL;
    return finish == SAMEBITS_FINISH_LENGTH    ? "length"
           : finish == SAMEBITS_FINISH_CONTEXT ? "context"
                                               : "stop";
}

/* The first receipt hashes all weights, so the ending is a step of its own, and no token waits for it. */
static sb_status give_ending(call *own) {
    char *receipt = NULL;
    if (job.wants_receipt)
        SB_TRY(samebits_sequence_receipt(job.sequence, job.token_count, &receipt, &own->error));
    const sb_status status = give(own, json_pack("{ss ss*}", "finish", job.finish, "receipt", receipt));
    samebits_free(receipt);
    return status;
}

sb_status step_generation(call *own) {
    if (job.finish)
        return give_ending(own);
    samebits_output output = {.size = sizeof output};
    samebits_reply reply = {.size = sizeof reply};
    SB_TRY(samebits_session_step(loaded.session, &own->error));
    SB_TRY(samebits_sequence_read(job.sequence, &output, &own->error));
    SB_TRY(samebits_reply_decode(job.decoder, &output, &reply, &own->error));
    /* A step may draft past a stop string. */
    const size_t taken = reply.token_count - job.token_count;
    job.token_count = reply.token_count;
    job.finish = reply.stopped ? "stop" : name_of_finish(output.finish);
    return give(own, json_pack("{so so}", "events", list_of_events(&reply), "tokens",
                               list_of_tokens(output.tokens, taken)));
}

sb_status free_generation(call *own) {
    (void)own;
    samebits_sequence_free(job.sequence);
    samebits_reply_decoder_free(job.decoder);
    samebits_grammar_free(job.grammar);
    samebits_free(job.prompt.text);
    samebits_free(job.prompt.tokens);
    json_decref(job.fields);
    job = (struct generation){0};
    return SAMEBITS_OK;
}
