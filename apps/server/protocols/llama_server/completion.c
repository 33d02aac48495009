/* /completion and /infill. Their streams end with each choice's last event, and have no [DONE]. */
#include "server/protocols/common/prompt_parts.h"
#include "server/protocols/llama_server/llama_server.h"

/* These are the names of the request's fields, in the order of generation_fault. */
#define FIELDS(prompt)                                                                                       \
    (const char *[FAULT_COUNT]) {                                                                            \
        prompt, prompt, "stop", "json_schema", NULL, NULL, "n_probs", "receipt"                              \
    }

typedef struct llama_job {
    generation job;
    const exchange *call;
} llama_job;

/* ---- The reply ---- */

static void put_opening(const generation *self, const choice *news, buffer *out) {
    put(out, "%s{'index':%zu", self->request.streams ? "data: " : "", news->index);
    if (!put_events(out, "content", news, SAMEBITS_REPLY_TEXT))
        put(out, ",'content':''");
    put(out, ",'tokens':");
    put_tokens(out, news->run->tokens + news->told.tokens,
               self->request.lists_tokens ? news->known.tokens - news->told.tokens : 0);
    if (news->told.scores < news->known.scores) {
        put(out, ",'completion_probabilities':");
        put_scored_tokens(out, self, news, true);
    }
    put(out, ",'id_slot':-1,'tokens_predicted':%zu,'tokens_evaluated':%zu", news->known.tokens,
        news->prompt->count);
}

static void put_rate(buffer *out, const char *name, size_t tokens, double seconds) {
    put(out, ",'%s_n':%zu,'%s_ms':%.3f,'%s_per_token_ms':%.3f,'%s_per_second':%.3f", name, tokens, name,
        seconds * 1e3, name, tokens ? seconds * 1e3 / (double)tokens : 0, name,
        seconds > 0 ? (double)tokens / seconds : 0);
}

static void put_closing(const generation *self, const choice *closed, buffer *out) {
    const exchange *call = ((const llama_job *)self)->call;
    const choice_times times = times_of(call, closed);
    generation_request settings = self->request;
    settings.sampling.seed = closed->run->request.seed;
    put(out, ",'stop':true,'stop_type':'%s','stopping_word':",
        closed->finish == CHOICE_CUT_SHORT ? "limit"
        : closed->stop.length              ? "word"
                                           : "eos");
    put_text(out, closed->stop.bytes, closed->stop.length);
    put(out, ",'truncated':%s,'has_new_line':%s,'tokens_cached':%zu,'model':",
        closed->finish == CHOICE_CUT_SHORT && closed->seen.finish == SAMEBITS_FINISH_CONTEXT ? "true"
                                                                                             : "false",
        closed->text.length && memchr(closed->text.bytes, '\n', closed->text.length) ? "true" : "false",
        closed->seen.cached);
    put_string(out, reply_model_name(call));
    put(out, ",'prompt':");
    put_spelled(out, call->model, closed->prompt->tokens, closed->prompt->count);
    put(out, ",'generation_settings':{");
    put_generation_settings(out, &settings);
    put(out, "},'timings':{'cache_n':%zu", closed->seen.cached);
    put_rate(out, "prompt", closed->prompt->count - closed->seen.cached, times.prompt);
    put_rate(out, "predicted", closed->known.tokens, times.output);
    put(out, "}");
    put_fingerprint(out, call);
    if (self->request.sampling.receipt)
        put_receipt(out, closed);
}

static void put_news(generation *self, choice *news, buffer *out) {
    put_opening(self, news, out);
    if (news->is_closed)
        put_closing(self, news, out);
    else
        put(out, ",'stop':false");
    put(out, self->request.streams ? "}\n\n" : "}");
}

static void put_ending(generation *self, buffer *out) {
    if (self->request.streams)
        return;
    buffer_add(out, "[", self->job.count > 1);
    for (size_t i = 0; i < self->job.count; i++) {
        put_comma(out);
        put_news(self, &self->choices[i], out);
    }
    buffer_add(out, "]", self->job.count > 1);
}

/* ---- The request ---- */

/* Reads all but the prompts. NULL is a refusal. */
static generation_request *create(exchange *call, size_t prompt_count) {
    llama_job *self = generation_create(call, sizeof *self, prompt_count);
    if (!self)
        return NULL;
    self->call = call;
    self->job.put_news = put_news;
    self->job.put_ending = put_ending;
    generation_request *request = &self->job.request;
    int64_t alternatives = 0;
    if (!read_switch(call, "stream", &request->streams) ||
        !read_switch(call, "return_tokens", &request->lists_tokens) ||
        !read_integer(call, "n_probs", 0, MOST_ALTERNATIVES, &alternatives) ||
        !read_choice_count(call, request) || !read_completion_fields(call, request, -1))
        return NULL;
    request->lists_tokens |= request->streams || !call->model->tokenizer;
    request->sampling.score_output = alternatives > 0;
    request->sampling.alternatives = (uint32_t)alternatives;
    return request;
}

/* A list that has a token id is one prompt, with texts between its ids. */
static bool is_one_prompt(const json_t *given) {
    for (size_t i = 0; i < json_array_size(given); i++)
        if (json_is_number(json_array_get(given, i)))
            return true;
    return !json_array_size(given);
}

bool serve_llama_completion(exchange *call) {
    const json_t *given = field(call, "prompt");
    const bool is_one = is_one_prompt(given);
    const size_t count = is_one ? 1 : json_array_size(given);
    if (count > MOST_CHOICES)
        return REFUSE(call, "prompt", "has %zu items; send at most %d at once", count, MOST_CHOICES);
    generation_request *request = require(call, "prompt") ? create(call, count) : NULL;
    for (size_t i = 0; request && i < count; i++) {
        prompt_builder builder = {call, .made = &request->prompts[i]};
        if (!add_mixed(&builder, "prompt", is_one ? given : json_array_get(given, i), 0))
            return false;
    }
    return request && generation_answer(call, FIELDS("prompt"));
}

bool serve_infill(exchange *call) {
    static const infill_fields fields = {"input_prefix", "input_suffix", "prompt", "input_extra"};
    generation_request *request =
        require(call, fields.prefix) && require(call, fields.suffix) ? create(call, 1) : NULL;
    return request && read_infill(call, &fields, request) && generation_answer(call, FIELDS(fields.prefix));
}
