/* Reads the replies of each protocol that gives receipts. It takes only the members that clients do, since
 * otherwise a part of the text could be hidden in another. */
#include "cli/verify/reply.h"

#include "base/sizes.h"
#include "common/failure.h"

static bool malformed(const char *name, samebits_error *error) {
    return FAIL(error, ARGUMENT, "the reply's \"%s\" is not as the server writes it", name);
}

static bool take_text(const json_t *object, const char *name, buffer *out, samebits_error *error) {
    const json_t *text = sb_json_member(object, name);
    buffer_add(out, json_string_value(text), json_string_length(text));
    return !text || json_is_string(text) || malformed(name, error);
}

static bool take_call(said *self, const json_t *call, const char *member, bool is_custom,
                      samebits_error *error) {
    if (!sb_reserve(&self->calls, &self->call_capacity, self->call_count + 1, sizeof *self->calls, error))
        return false;
    self->calls[self->call_count++] =
        (struct said_call){sb_json_member(call, "namespace"), sb_json_member(call, "name"),
                           sb_json_member(call, member), is_custom};
    return true;
}

typedef bool part_reader(said *self, const json_t *part, samebits_error *error);

static bool take_list(said *self, const json_t *object, const char *name, part_reader *take,
                      samebits_error *error) {
    const json_t *list = sb_json_member(object, name);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!take(self, json_array_get(list, i), error))
            return false;
    return !list || json_is_array(list) || malformed(name, error);
}

static bool take_function(said *self, const json_t *call, samebits_error *error) {
    return take_call(self, sb_json_member(call, "function"), "arguments", false, error);
}

static bool take_message(said *self, const json_t *message, const char *reasoning, samebits_error *error) {
    return take_text(message, "content", &self->text, error) &&
           take_text(message, reasoning, &self->reasoning, error) &&
           take_list(self, message, "tool_calls", take_function, error);
}

static bool read_openai(said *self, const json_t *choice, samebits_error *error) {
    const json_t *message = sb_json_member(choice, "message");
    self->is_cut = sb_json_says(choice, "finish_reason", "length");
    self->may_echo = !message;
    if (!message == !sb_json_member(choice, "text"))
        return malformed("choices", error);
    return message ? take_message(self, message, "reasoning_content", error)
                   : take_text(choice, "text", &self->text, error);
}

static bool take_output_text(said *self, const json_t *part, samebits_error *error) {
    return sb_json_says(part, "type", "output_text") ? take_text(part, "text", &self->text, error)
                                                     : malformed("content", error);
}

static bool take_reasoning_text(said *self, const json_t *part, samebits_error *error) {
    return sb_json_says(part, "type", "reasoning_text") ? take_text(part, "text", &self->reasoning, error)
                                                        : malformed("content", error);
}

static bool take_item(said *self, const json_t *item, samebits_error *error) {
    if (sb_json_says(item, "type", "message"))
        return take_list(self, item, "content", take_output_text, error);
    if (sb_json_says(item, "type", "reasoning"))
        return take_list(self, item, "content", take_reasoning_text, error);
    if (sb_json_says(item, "type", "custom_tool_call"))
        return take_call(self, item, "input", true, error);
    return sb_json_says(item, "type", "function_call") ? take_call(self, item, "arguments", false, error)
                                                       : malformed("output", error);
}

static bool read_response(said *self, const json_t *reply, samebits_error *error) {
    self->is_cut = sb_json_says(reply, "status", "incomplete");
    return take_list(self, reply, "output", take_item, error);
}

static bool take_block(said *self, const json_t *block, samebits_error *error) {
    if (sb_json_says(block, "type", "text"))
        return take_text(block, "text", &self->text, error);
    if (sb_json_says(block, "type", "thinking"))
        return take_text(block, "thinking", &self->reasoning, error);
    return sb_json_says(block, "type", "tool_use") ? take_call(self, block, "input", false, error)
                                                   : malformed("content", error);
}

/* Anthropic's content is a list, and llama-server's a text. */
static bool read_content(said *self, const json_t *reply, samebits_error *error) {
    if (json_is_array(sb_json_member(reply, "content"))) {
        self->is_cut = sb_json_says(reply, "stop_reason", "max_tokens") ||
                       sb_json_says(reply, "stop_reason", "model_context_window_exceeded");
        return take_list(self, reply, "content", take_block, error);
    }
    self->is_cut = sb_json_says(reply, "stop_type", "limit");
    self->token_ids =
        json_array_size(sb_json_member(reply, "tokens")) ? sb_json_member(reply, "tokens") : NULL;
    return take_text(reply, "content", &self->text, error);
}

static bool read_ollama(said *self, const json_t *reply, samebits_error *error) {
    self->is_cut = sb_json_says(reply, "done_reason", "length");
    self->spills_calls = true;
    if (sb_json_member(reply, "message"))
        return take_message(self, sb_json_member(reply, "message"), "thinking", error);
    return take_text(reply, "response", &self->text, error) &&
           take_text(reply, "thinking", &self->reasoning, error) &&
           take_list(self, reply, "tool_calls", take_function, error);
}

/* Each form of reply is known by the member that holds its output. */
static const struct {
    const char *member;
    part_reader *read;
} forms[] = {{"choices", read_openai},
             {"output", read_response},
             {"content", read_content},
             {"message", read_ollama},
             {"response", read_ollama}};

size_t count_choices(const json_t *reply) {
    for (size_t i = 0; i < SB_COUNT(forms); i++)
        if (sb_json_member(reply, forms[i].member))
            return SB_MAX(json_array_size(sb_json_member(reply, "choices")), 1);
    return 0;
}

bool said_read(const json_t *reply, size_t choice, said *self, samebits_error *error) {
    const json_t *choices = sb_json_member(reply, "choices"),
                 *own = choices ? json_array_get(choices, choice) : reply;
    part_reader *read = NULL;
    for (size_t i = 0; i < SB_COUNT(forms); i++) {
        if (!sb_json_member(reply, forms[i].member))
            continue;
        if (read)
            return malformed(forms[i].member, error);
        read = forms[i].read;
    }
    if (sb_json_member(own, "delta") || json_is_false(sb_json_member(reply, "done")) ||
        json_is_false(sb_json_member(reply, "stop")))
        return FAIL(error, UNSUPPORTED, "this is only a piece of a stream; save it to its end");
    self->holder = json_array_size(choices) > 1 ? own : reply;
    self->token_ids = sb_json_member(own, "token_ids");
    if (!read || !sb_json_member(self->holder, "receipt"))
        return FAIL(error, ARGUMENT,
                    "the reply has no receipt; ask with \"receipt\": true, or run `batch` with --receipts");
    return read(self, own, error) && (!(self->text.failed || self->reasoning.failed) ||
                                      FAIL(error, MEMORY, "out of memory for a reply"));
}

void said_free(said *self) {
    buffer_free(&self->text);
    buffer_free(&self->reasoning);
    free(self->calls);
}
