/* Reads the blocks of a system prompt and of messages into a conversation. */
#include "server/protocols/anthropic/anthropic.h"

static bool add_member_text(conversation *talk, const element *part, const char *name) {
    json_t *text;
    return required_member(part, name, JSON_STRING, &text) && add_message_text(talk, text);
}

/* Claude Code starts with a line for Anthropic's billing. It changes with each request, so no prefix could be
 * cached behind it. */
static bool add_system_block(conversation *talk, const element *part) {
    const sb_text text = text_of_json(json_object_get(part->value, "text"));
    if (!sb_json_says(part->value, "type", "text"))
        return refuse_type(part, "text");
    if (sb_text_starts_with(text, sb_text_of("x-anthropic-billing-header:")) &&
        !memchr(text.bytes, '\n', text.length))
        return true;
    return join_message(talk, "system") && add_member_text(talk, part, "text");
}

static bool add_document(conversation *talk, const element *part) {
    element source = {part->call, .place = place_of_member(part->place.text, "source")};
    json_t *title, *context;
    if (!required_member(part, "source", JSON_OBJECT, &source.value) ||
        !optional_member(part, "title", JSON_STRING, &title) ||
        !optional_member(part, "context", JSON_STRING, &context))
        return false;
    if (!sb_json_says(source.value, "type", "text"))
        return refuse_type(&source, "text");
    return (!title || add_message_text(talk, title)) && (!context || add_message_text(talk, context)) &&
           add_member_text(talk, &source, "data");
}

static bool add_image(conversation *talk, const element *part) {
    element source = {part->call, .place = place_of_member(part->place.text, "source")};
    json_t *data;
    if (!required_member(part, "source", JSON_OBJECT, &source.value))
        return false;
    if (!sb_json_says(source.value, "type", "base64"))
        return refuse_type(&source, "base64");
    return required_member(&source, "data", JSON_STRING, &data) && add_message_picture(talk, data, false);
}

/* All tools are in the prompt from the start, so a reference only has to name one. */
static bool add_result_block(conversation *talk, const element *part) {
    return sb_json_says(part->value, "type", "text")       ? add_member_text(talk, part, "text")
           : sb_json_says(part->value, "type", "document") ? add_document(talk, part)
           : sb_json_says(part->value, "type", "image")    ? add_image(talk, part)
           : sb_json_says(part->value, "type", "tool_reference")
               ? add_member_text(talk, part, "tool_name")
               : refuse_type(part, "text, image or document");
}

/* Templates have no mark for a call that failed. */
static bool add_error_mark(conversation *talk) {
    json_t *mark = json_string("Error:");
    const bool is_added = mark ? add_message_text(talk, mark) : OUT_OF_MEMORY(talk->call);
    json_decref(mark);
    return is_added;
}

static bool add_tool_result(conversation *talk, const element *part) {
    json_t *id, *content = json_object_get(part->value, "content");
    return required_member(part, "tool_use_id", JSON_STRING, &id) && add_result(talk, id) &&
           (!sb_json_flag(part->value, "is_error") || add_error_mark(talk)) &&
           (sb_json_is_absent(content) ||
            add_content(talk, place_of_member(part->place.text, "content").text, content, add_result_block));
}

static bool add_user_block(conversation *talk, const element *part) {
    if (sb_json_says(part->value, "type", "tool_result"))
        return add_tool_result(talk, part);
    if (sb_json_says(part->value, "type", "text") || sb_json_says(part->value, "type", "image") ||
        sb_json_says(part->value, "type", "document"))
        return join_message(talk, "user") && add_result_block(talk, part);
    return refuse_type(part, "text, image, document or tool_result");
}

static bool add_tool_use(conversation *talk, const element *part) {
    json_t *id, *name, *input;
    if (!required_member(part, "id", JSON_STRING, &id) ||
        !required_member(part, "name", JSON_STRING, &name) ||
        !required_member(part, "input", JSON_OBJECT, &input))
        return false;
    char *arguments = json_of_value(input, 0);
    const bool is_added = add_call(talk, id, name, arguments);
    free(arguments);
    return is_added;
}

/* Only Anthropic can read what it has redacted. */
static bool add_assistant_block(conversation *talk, const element *part) {
    json_t *thinking;
    if (sb_json_says(part->value, "type", "text"))
        return join_message(talk, "assistant") && add_member_text(talk, part, "text");
    if (sb_json_says(part->value, "type", "tool_use"))
        return add_tool_use(talk, part);
    if (sb_json_says(part->value, "type", "thinking"))
        return required_member(part, "thinking", JSON_STRING, &thinking) &&
               add_reasoning(talk, text_of_json(thinking));
    return sb_json_says(part->value, "type", "redacted_thinking") ||
           refuse_type(part, "text, thinking or tool_use");
}

/* Neighbours of one role are one turn. */
static bool read_message(conversation *talk, const element *message) {
    static const struct {
        const char *name;
        bool (*add_block)(conversation *talk, const element *part);
    } roles[] = {{"user", add_user_block}, {"assistant", add_assistant_block}, {"system", add_system_block}};
    json_t *role, *content = json_object_get(message->value, "content");
    if (!required_member(message, "role", JSON_STRING, &role))
        return false;
    for (size_t i = 0; i < SB_COUNT(roles); i++)
        if (sb_text_equals(text_of_json(role), roles[i].name))
            return (!json_is_string(content) || join_message(talk, roles[i].name)) &&
                   add_content(talk, place_of_member(message->place.text, "content").text, content,
                               roles[i].add_block);
    return REFUSE(talk->call, place_of_member(message->place.text, "role").text,
                  "must be one of: user, assistant, system");
}

bool read_anthropic_messages(conversation *talk) {
    exchange *call = talk->call;
    json_t *system = field(call, "system"), *messages = NULL;
    if (json_is_string(system) ? json_string_length(system) && !add_instructions(talk, system)
                               : system && !add_content(talk, "system", system, add_system_block))
        return false;
    if (!require(call, "messages") || !read_typed(call, "messages", JSON_ARRAY, &messages))
        return false;
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const element message = element_of(call, "messages", messages, i);
        if (!read_message(talk, &message))
            return false;
    }
    return json_array_size(messages) || REFUSE(call, "messages", "is empty; give at least one");
}
