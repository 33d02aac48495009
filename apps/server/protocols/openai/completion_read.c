/* Reads the request of a completion or a chat completion into a generation. */
#include "server/protocols/openai/openai.h"

#define COMPLETION_TOKENS 16

/* These are the names of the request's fields, in the order of generation_fault. */
#define FIELDS(prompt)                                                                                       \
    (const char *[]) {                                                                                       \
        prompt, prompt, "stop", "response_format", "tools", "tool_choice", "logprobs", "receipt"             \
    }

static generation_request *create(exchange *call, size_t prompt_count) {
    completion *self = generation_create(call, sizeof *self, prompt_count);
    if (!self)
        return NULL;
    self->call = call;
    self->job.put_news = put_chunk;
    self->job.put_ending = put_completion;
    return &self->job.request;
}

static bool read_form_of_reply(exchange *call, generation_request *request) {
    int64_t candidates = 1;
    json_t *options;
    request->lists_tokens = !call->model->tokenizer;
    if (!read_choice_count(call, request) || !read_integer(call, "best_of", 0, INT32_MAX, &candidates) ||
        !read_switch(call, "stream", &request->streams) ||
        !read_typed(call, "stream_options", JSON_OBJECT, &options) ||
        !read_switch(call, "stream_options.include_usage", &((completion *)call->work)->streams_usage) ||
        !read_switch(call, "return_token_ids", &request->lists_tokens))
        return false;
    return (size_t)candidates <= request->choices_each || REFUSE(call, "best_of", "is not supported above n");
}

/* Both routes take these. `most` is the default of max_tokens. */
static bool read_common_fields(exchange *call, generation_request *request, int64_t most) {
    return read_format(call, "response_format", "response_format.json_schema.schema", request) &&
           read_form_of_reply(call, request) && read_completion_fields(call, request, most);
}

bool serve_completion(exchange *call) {
    size_t count;
    generation_request *request =
        count_inputs(call, "prompt", MOST_CHOICES, &count) ? create(call, count) : NULL;
    int64_t alternatives = -1;
    bool adds_special = true;
    if (!request || !read_switch(call, "add_special_tokens", &adds_special) ||
        !read_switch(call, "echo", &request->echoes) ||
        (!json_is_false(field(call, "logprobs")) &&
         !read_integer(call, "logprobs", 0, MOST_ALTERNATIVES, &alternatives)))
        return false;
    request->encode_flags = adds_special ? 0 : SAMEBITS_ENCODE_NO_SPECIAL;
    request->sampling.score_output = alternatives >= 0;
    request->sampling.alternatives = alternatives > 0 ? (uint32_t)alternatives : 0;
    for (size_t i = 0; i < count; i++) {
        const json_t *input = input_at(call, "prompt", i);
        prompt *read = &request->prompts[i];
        read->text = text_of_json(input);
        if (!read->text.bytes &&
            !read_tokens(call, "prompt", input, call->model->info.vocabulary, &read->tokens, &read->count))
            return false;
    }
    return read_common_fields(call, request, COMPLETION_TOKENS) && generation_answer(call, FIELDS("prompt"));
}

/* Templates print none of these, though each adds to a message or changes what follows it. */
static bool check_messages(exchange *call, const json_t *messages) {
    static const char *const unprinted[] = {"audio", "images", "function_call", "prefix", "partial"};
    for (size_t i = 0; i < json_array_size(messages); i++) {
        for (size_t j = 0; j < SB_COUNT(unprinted); j++) {
            const json_t *value = json_object_get(json_array_get(messages, i), unprinted[j]);
            if (json_is_true(value) || json_object_size(value) || json_array_size(value))
                return REFUSE(call, "messages",
                              "item %zu has %s, which is not supported; use content, tool_calls or "
                              "continue_final_message",
                              i, unprinted[j]);
        }
    }
    return true;
}

static bool read_conversation(exchange *call, generation_request *request) {
    bool opens_reply = true, continues = false;
    if (!require(call, "messages") || !read_typed(call, "messages", JSON_ARRAY, &request->messages) ||
        !check_messages(call, request->messages) ||
        !read_reasoning_effort(call, "reasoning_effort", request) ||
        !read_typed(call, "chat_template_kwargs", JSON_OBJECT, &request->variables) ||
        !read_switch(call, "add_generation_prompt", &opens_reply) ||
        !read_switch(call, "continue_final_message", &continues))
        return false;
    request->ending = continues     ? SAMEBITS_CHAT_CONTINUE
                      : opens_reply ? SAMEBITS_CHAT_REPLY
                                    : SAMEBITS_CHAT_CLOSED;
    return true;
}

static bool read_tools(exchange *call, generation_request *request) {
    request->tool = function_member(field(call, "tool_choice"), "name");
    request->tool_choice = request->tool ? TOOLS_REQUIRED : TOOLS_AUTO;
    bool allows_many = true;
    if (!read_typed(call, "tools", JSON_ARRAY, &request->tools) ||
        (!request->tool && !read_tool_mode(call, "tool_choice", request)) ||
        !read_switch(call, "parallel_tool_calls", &allows_many))
        return false;
    request->one_call = !allows_many;
    return true;
}

static bool read_chat(exchange *call) {
    generation_request *request = create(call, 1);
    return request && read_chat_scores(call, request) && read_conversation(call, request) &&
           read_common_fields(call, request, -1) && read_tools(call, request);
}

bool serve_chat(exchange *call) {
    return read_chat(call) && generation_answer(call, FIELDS("messages"));
}

/* It reads all of a chat's fields, so the two routes take and refuse the same ones. */
bool serve_template(exchange *call) {
    if (!read_chat(call) || !generation_accept(call, FIELDS("messages")) || !refuse_unread(call))
        return false;
    const prompt *made = ((generation *)call->work)->request.prompts;
    put(&call->reply, "{'prompt':");
    put_text(&call->reply, made->text.bytes, made->text.length);
    put(&call->reply, ",'tokens':");
    put_tokens(&call->reply, made->tokens, made->count);
    put(&call->reply, "}");
    return true;
}
