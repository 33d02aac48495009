/* Reads the request of /api/chat or /api/generate into a generation. */
#include "server/protocols/common/prompt_parts.h"
#include "server/protocols/ollama/ollama.h"

/* These are the names of the request's fields, in the order of generation_fault. */
#define FIELDS(prompt)                                                                                       \
    (const char *[FAULT_COUNT]) {                                                                            \
        prompt, prompt, "options.stop", "format", "tools", "tools", "logprobs"                               \
    }

static void release(job *work) {
    ollama_job *self = (ollama_job *)work;
    generation_release(work);
    json_decref(self->messages);
    buffer_free(&self->name);
    buffer_free(&self->arguments);
}

static bool read_thinking(exchange *call, generation_request *request) {
    const json_t *given = field(call, "think");
    if (!json_is_boolean(given))
        return read_reasoning_effort(call, "think", request);
    request->skips_reasoning = json_is_false(given);
    request->wants_reasoning = json_is_true(given);
    return true;
}

static bool read_shape(exchange *call, generation_request *request) {
    json_t *given = field(call, "format");
    request->schema = json_is_object(given) ? given : NULL;
    request->wants_json = request->schema || sb_text_equals(text_of_json(given), "json");
    return !given || request->wants_json || (json_is_string(given) && !json_string_length(given)) ||
           REFUSE(call, "format", "must be \"json\" or a JSON schema");
}

/* Open WebUI puts num_predict beside the options, when it asks for a title. */
static bool read_options(exchange *call, generation_request *request) {
    json_t *options;
    int64_t most = 0;
    if (!read_typed(call, "options", JSON_OBJECT, &options) ||
        !read_integer(call, "num_predict", -2, INT32_MAX, &most) ||
        !read_integer(call, "options.num_predict", -2, INT32_MAX, &most))
        return false;
    request->sampling.max_new_tokens = most > 0 ? (size_t)most : request->sampling.max_new_tokens;
    return read_sampling_in(call, "options.", request) && read_stops(call, "options.stop", request);
}

/* Both routes take these fields. NULL is a refusal. */
static ollama_job *create(exchange *call, bool is_chat) {
    ollama_job *self = generation_create(call, sizeof *self, 1);
    if (!self)
        return NULL;
    call->work->release = release;
    self->call = call;
    self->is_chat = is_chat;
    self->job.put_news = put_ollama_line;
    self->job.put_ending = put_ollama_ending;
    generation_request *request = &self->job.request;
    request->streams = true;
    const bool is_read = ((self->messages = json_array()) || OUT_OF_MEMORY(call)) &&
                         read_switch(call, "stream", &request->streams) && read_thinking(call, request) &&
                         read_typed(call, "chat_template_kwargs", JSON_OBJECT, &request->variables) &&
                         read_shape(call, request) && read_options(call, request) &&
                         read_chat_scores(call, request);
    return is_read ? self : NULL;
}

/* A request with nothing to answer is how Ollama's clients load a model. */
static bool report_loaded(exchange *call, const ollama_job *self) {
    put_ollama_loaded(self, &call->reply);
    return true;
}

bool serve_ollama_chat(exchange *call) {
    ollama_job *self = create(call, true);
    if (!self)
        return false;
    generation_request *request = &self->job.request;
    conversation talk = {call, .messages = self->messages};
    const bool is_read = read_typed(call, "tools", JSON_ARRAY, &request->tools) &&
                         read_ollama_messages(&talk) && fit_roles(&talk);
    request->messages = self->messages = talk.messages;
    if (!is_read)
        return false;
    request->ending = choose_ending(&talk);
    return json_array_size(self->messages) ? generation_answer(call, FIELDS("messages"))
                                           : report_loaded(call, self);
}

static bool read_turn(conversation *self, const char *role, const char *name, const json_t *images) {
    json_t *content = NULL;
    return read_typed(self->call, name, JSON_STRING, &content) &&
           (!json_string_length(content) ||
            (add_message(self, role) && add_ollama_images(self, "images", images) &&
             add_message_text(self, content)));
}

/* The tokens of earlier turns go before those of this one, which then needs no start token. */
static bool put_context_first(exchange *call, const json_t *context, prompt *made) {
    if (!json_array_size(context))
        return true;
    const prompt turn = *made;
    const size_t skipped =
        turn.count && turn.tokens[0] == samebits_tokenizer_start_token(call->model->tokenizer);
    *made = (prompt){0};
    prompt_builder builder = {call, .made = made};
    const bool is_joined = add_mixed(&builder, "context", context, SAMEBITS_ENCODE_NO_SPECIAL) &&
                           add_tokens(&builder, turn.tokens + skipped, turn.count - skipped);
    samebits_free(turn.tokens);
    return is_joined;
}

static bool answer_turn(exchange *call, ollama_job *self) {
    generation_request *request = &self->job.request;
    json_t *context = NULL, *images = NULL;
    conversation turns = {call, .messages = self->messages};
    request->messages = self->messages;
    /* Tokens alone would lose the pictures. */
    self->gives_context = !json_array_size(field(call, "images"));
    return read_typed(call, "images", JSON_ARRAY, &images) && read_turn(&turns, "system", "system", NULL) &&
           read_turn(&turns, "user", "prompt", images) && read_typed(call, "context", JSON_ARRAY, &context) &&
           generation_accept(call, FIELDS("prompt")) && put_context_first(call, context, request->prompts) &&
           generation_start(call, FIELDS("prompt"));
}

bool serve_ollama_generation(exchange *call) {
    ollama_job *self = create(call, false);
    json_t *text = NULL, *suffix = NULL;
    bool is_raw = false;
    if (!self || !read_typed(call, "prompt", JSON_STRING, &text) ||
        !read_typed(call, "suffix", JSON_STRING, &suffix) || !read_switch(call, "raw", &is_raw))
        return false;
    generation_request *request = &self->job.request;
    if (json_string_length(suffix))
        return read_infill(call, &(infill_fields){"prompt", .suffix = "suffix"}, request) &&
               generation_answer(call, FIELDS("prompt"));
    if (!json_string_length(text))
        return report_loaded(call, self);
    /* Ollama takes the prompt as it is if the model has no template. */
    if (!is_raw && call->model->chat)
        return answer_turn(call, self);
    request->prompts[0].text = text_of_json(text);
    return generation_answer(call, FIELDS("prompt"));
}
