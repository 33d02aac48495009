/* Turns a generation's texts or its conversation into tokens, and its constraints into a grammar. */
#include "server/jobs/defaults.h"

#include <stdlib.h>

static sb_status out_of_memory(sb_error *error) {
    return SB_FAIL(error, MEMORY, "the server is out of memory");
}

/* Refuses a part of the request if the model lacks the tokenizer or the template that it needs. */
static sb_status need(generation *self, generation_fault part, const void *handle, sb_error *error) {
    self->fault = part;
    return handle ? SAMEBITS_OK : SB_FAIL(error, ARGUMENT, "%s", self->job.work.model->lack.message);
}

static sb_status encode(generation *self, prompt *given, sb_error *error) {
    const samebits_tokenizer *tokenizer = self->job.work.model->tokenizer;
    SB_TRY(need(self, FAULT_PROMPT, tokenizer, error));
    return samebits_tokenizer_encode(tokenizer, given->text.bytes, given->text.length,
                                     self->request.encode_flags, &given->tokens, &given->count, error);
}

/* Many templates drop a message whose role they do not know, such as "developer". */
static sb_status settle_roles(json_t *messages, sb_error *error) {
    static const char *const roles[] = {"system", "developer", "user",   "assistant",
                                        "tool",   "function",  "ipython"};
    for (size_t i = 0; i < json_array_size(messages); i++) {
        json_t *role = json_object_get(json_array_get(messages, i), "role");
        bool is_known = false;
        for (size_t j = 0; j < SB_COUNT(roles); j++)
            is_known |= sb_text_equals(text_of_json(role), roles[j]);
        if (!is_known)
            return SB_FAIL(error, ARGUMENT,
                           "item %zu needs a role of system, developer, user, assistant or tool", i);
        if (sb_text_equals(text_of_json(role), "developer") && json_string_set(role, "system"))
            return out_of_memory(error);
    }
    return SAMEBITS_OK;
}

/* The request's variables override the server's. */
static char *dump_variables(const generation_request *request, const char *defaults) {
    json_t *variables;
    defaults = defaults ? defaults : "{}";
    const bool failed =
        value_of_json(defaults, strlen(defaults), &variables, NULL) ||
        (request->skips_reasoning && json_object_set_new(variables, "enable_thinking", json_false())) ||
        ((request->wants_reasoning || request->reasoning_effort) &&
         json_object_set_new(variables, "enable_thinking", json_true())) ||
        (request->reasoning_effort &&
         json_object_set_new(variables, "reasoning_effort", json_string(request->reasoning_effort))) ||
        (request->variables && json_object_update(variables, request->variables));
    char *text = failed ? NULL : json_of_value(variables, JSON_COMPACT);
    json_decref(variables);
    return text;
}

static sb_status apply_template(generation *self, sb_error *error) {
    const served_model *model = self->job.work.model;
    const generation_request *request = &self->request;
    SB_TRY(settle_roles(request->messages, error));
    SB_TRY(need(self, FAULT_PROMPT, model->chat, error));
    bitmaps *pictures = &self->pictures;
    SB_TRY(bitmaps_take(pictures, request->messages, model, error));
    char *messages = json_of_value(pictures->count ? pictures->messages : request->messages, JSON_COMPACT);
    char *tools = json_of_value(request->tools ? request->tools : json_null(), JSON_COMPACT);
    char *variables = dump_variables(request, model->owner->settings->template_variables);
    const samebits_chat_request chat = {sizeof chat,     messages,        tools,
                                        variables,       request->time,   request->ending,
                                        pictures->items, pictures->count, model->weights};
    samebits_chat_prompt *made = &self->chat;
    made->size = sizeof *made;
    const sb_status status = messages && tools && variables
                                 ? samebits_chat_template_apply(model->chat, &chat, made, error)
                                 : out_of_memory(error);
    request->prompts[0] = (prompt){{made->text, made->length}, made->tokens, made->token_count};
    self->reply.prompt = made->text;
    self->reply.form = made->form;
    if (json_array_size(request->tools) && request->tool_choice != TOOLS_NONE)
        self->reply.tools = tools;
    else
        free(tools);
    free(messages);
    free(variables);
    return status;
}

static sb_status check_tools(generation *self, sb_error *error) {
    const generation_request *request = &self->request;
    bool is_offered = false;
    self->fault = FAULT_TOOLS;
    for (size_t i = 0; i < json_array_size(request->tools); i++) {
        const json_t *name = function_member(json_array_get(request->tools, i), "name");
        if (!json_is_string(name))
            return SB_FAIL(error, ARGUMENT, "item %zu must be a function with a name", i);
        is_offered |= !request->tool || json_equal(name, request->tool);
    }
    self->fault = FAULT_TOOL_CHOICE;
    if (request->tool_choice == TOOLS_REQUIRED && !is_offered)
        return SB_FAIL(error, ARGUMENT, "asks for a tool that is not among the tools");
    return SAMEBITS_OK;
}

static sb_status make_grammar(generation *self, sb_error *error) {
    const samebits_tokenizer *tokenizer = self->job.work.model->tokenizer;
    SB_TRY(need(self,
                (self->request.wants_json || self->reply.answer) && !self->reply.must_call ? FAULT_SCHEMA
                                                                                           : FAULT_TOOLS,
                tokenizer, error));
    if (self->request.wants_json) {
        json_t *schema =
            self->request.schema ? json_incref(self->request.schema) : json_pack("{s:s}", "type", "object");
        self->reply.schema = schema ? json_of_value(schema, JSON_COMPACT) : NULL;
        json_decref(schema);
        if (!self->reply.schema)
            return out_of_memory(error);
    }
    return samebits_reply_grammar_create(tokenizer, &self->reply, &self->grammar, error);
}

sb_status generation_prepare(generation *self, sb_error *error) {
    const generation_request *request = &self->request;
    SB_TRY(defaults_complete(&self->job.work.model->owner->settings->defaults, &self->request, error));
    self->reply = (samebits_reply_options){.size = sizeof self->reply,
                                           .stops = request->stops,
                                           .stop_lengths = request->stop_lengths,
                                           .stop_count = request->stop_count,
                                           .keep_stop = request->keeps_stop,
                                           .any_text = true,
                                           .min_tokens = request->sampling.min_new_tokens,
                                           .must_call = request->tool_choice == TOOLS_REQUIRED,
                                           .tool = json_string_value(request->tool)};
    for (size_t i = 0; i < request->prompt_count; i++)
        if (request->prompts[i].text.bytes)
            SB_TRY(encode(self, &request->prompts[i], error));
    if (request->messages)
        SB_TRY(apply_template(self, error));
    SB_TRY(check_tools(self, error));
    self->reply.one_call = request->one_call && self->reply.tools;
    if (request->stop_count)
        SB_TRY(need(self, FAULT_STOPS, self->job.work.model->tokenizer, error));
    const samebits_grammar_options *answer = &request->answer;
    self->reply.answer = answer->gbnf || answer->regex || answer->choices ? answer : NULL;
    return request->wants_json || self->reply.answer || self->reply.tools ? make_grammar(self, error)
                                                                          : SAMEBITS_OK;
}
