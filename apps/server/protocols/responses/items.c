/* Reads a response's input, and the stored items that come before it, into a conversation. */
#include "server/protocols/responses/responses.h"

static bool add_part(conversation *talk, const element *part) {
    const bool is_refusal = sb_json_says(part->value, "type", "refusal");
    json_t *text;
    if (sb_json_says(part->value, "type", "input_image"))
        return required_member(part, "image_url", JSON_STRING, &text) &&
               add_message_picture(talk, text, true);
    if (!is_refusal && !sb_json_says(part->value, "type", "input_text") &&
        !sb_json_says(part->value, "type", "output_text") && !sb_json_says(part->value, "type", "text"))
        return refuse_type(part, "input_text, input_image or output_text");
    return required_member(part, is_refusal ? "refusal" : "text", JSON_STRING, &text) &&
           add_message_text(talk, text);
}

static bool add_parts(conversation *talk, const element *item, const char *name) {
    return add_content(talk, place_of_member(item->place.text, name).text, json_object_get(item->value, name),
                       add_part);
}

/* An assistant's text goes with the reasoning or the calls before it. Many templates take only one system
 * message, so those at the start are joined. */
static bool read_message(conversation *talk, const element *item) {
    json_t *given;
    if (!required_member(item, "role", JSON_STRING, &given))
        return false;
    const json_t *last = last_message(talk);
    const char *role = sb_json_says(item->value, "role", "developer") ? "system" : json_string_value(given);
    bool joins = false;
    if (!strcmp(role, "system"))
        joins = json_array_size(talk->messages) == 1;
    else if (!strcmp(role, "assistant"))
        joins = !json_object_get(last, "content") || json_object_get(last, "tool_calls");
    else if (strcmp(role, "user") != 0)
        return REFUSE(talk->call, place_of_member(item->place.text, "role").text,
                      "must be one of: user, assistant, system, developer");
    return (joins ? join_message : add_message)(talk, role) && add_parts(talk, item, "content");
}

/* A summary stands in for reasoning that another server has kept to itself. */
static bool read_reasoning(conversation *talk, const element *item) {
    const char *name = json_array_size(json_object_get(item->value, "content")) ? "content" : "summary";
    const place list = place_of_member(item->place.text, name);
    json_t *parts, *text;
    buffer joined = {0};
    bool healthy = optional_member(item, name, JSON_ARRAY, &parts);
    for (size_t i = 0; healthy && i < json_array_size(parts); i++) {
        const element part = element_of(talk->call, list.text, parts, i);
        healthy = required_member(&part, "text", JSON_STRING, &text);
        buffer_add(&joined, "\n", joined.length > 0);
        buffer_add(&joined, json_string_value(text), json_string_length(text));
    }
    healthy = healthy && (joined.failed ? OUT_OF_MEMORY(talk->call)
                                        : add_reasoning(talk, (sb_text){joined.bytes, joined.length}));
    buffer_free(&joined);
    return healthy;
}

static bool read_call(conversation *talk, const element *item) {
    const bool is_custom = sb_json_says(item->value, "type", "custom_tool_call");
    json_t *id, *given, *space, *name;
    if (!required_member(item, "call_id", JSON_STRING, &id) ||
        !required_member(item, is_custom ? "input" : "arguments", JSON_STRING, &given) ||
        !optional_member(item, "namespace", JSON_STRING, &space) || !read_tool_name(item, space, &name))
        return false;
    json_t *wrapped = is_custom ? json_pack("{sO}", "input", given) : NULL;
    char *spelled = json_of_value(wrapped, 0);
    const bool is_added = add_call(talk, id, name, is_custom ? spelled : json_string_value(given));
    free(spelled);
    json_decref(wrapped);
    json_decref(name);
    return is_added;
}

static bool read_output(conversation *talk, const element *item) {
    json_t *id;
    return required_member(item, "call_id", JSON_STRING, &id) && add_result(talk, id) &&
           add_parts(talk, item, "output");
}

static bool read_item(conversation *talk, const element *item) {
    static const struct {
        const char *type;
        bool (*read)(conversation *talk, const element *item);
    } readers[] = {{"message", read_message},       {"reasoning", read_reasoning},
                   {"function_call", read_call},    {"function_call_output", read_output},
                   {"custom_tool_call", read_call}, {"custom_tool_call_output", read_output}};
    json_t *type;
    if (!optional_member(item, "type", JSON_STRING, &type))
        return false;
    for (size_t i = 0; i < SB_COUNT(readers); i++)
        if (!type || sb_text_equals(text_of_json(type), readers[i].type))
            return readers[i].read(talk, item);
    return refuse_type(item, "message, reasoning, function_call or function_call_output");
}

static bool is_reference(const json_t *item) {
    const json_t *type = json_object_get(item, "type");
    return sb_json_says(item, "type", "item_reference") ||
           (!json_is_string(type) && json_object_get(item, "id") && !json_object_get(item, "role"));
}

/* A short reference may stand for a long text, so what they bring in is limited as a body is. */
static bool read_reference(response *self, const element *reference) {
    exchange *call = reference->call;
    const char *parameter = reference->place.text;
    json_t *given, *output;
    if (!required_member(reference, "id", JSON_STRING, &given))
        return false;
    const char *digits = strchr(json_string_value(given), '_');
    char id[sizeof RESPONSE_PREFIX + ID_DIGITS];
    snprintf(id, sizeof id, RESPONSE_PREFIX "%.*s", ID_DIGITS, digits ? digits + 1 : "");
    if (!recall(call, id, STORED_OUTPUT, parameter, &output, &self->recalled_bytes))
        return false;
    element item = {call, .place = reference->place};
    for (size_t i = 0; i < json_array_size(output); i++)
        if (json_equal(json_object_get(json_array_get(output, i), "id"), given))
            item.value = json_array_get(output, i);
    const bool is_read =
        !item.value ? REFUSE(call, parameter, "the item '%.40s' was not found", json_string_value(given))
        : self->recalled_bytes > call->owner->settings->body_bytes
            ? REFUSE(call, parameter, "the items that are referred to are over the limit; see --max-body")
            : read_item(&self->turn.talk, &item);
    json_decref(output);
    return is_read;
}

static bool read_added_tools(response *self, const element *item) {
    json_t *tools;
    return required_member(item, "tools", JSON_ARRAY, &tools) &&
           (!json_array_extend(self->added_tools, tools) || OUT_OF_MEMORY(item->call));
}

static bool read_items(response *self, const char *name, const json_t *items) {
    for (size_t i = 0; i < json_array_size(items); i++) {
        const element item = element_of(self->turn.call, name, items, i);
        if (!(is_reference(item.value)                               ? read_reference(self, &item)
              : sb_json_says(item.value, "type", "additional_tools") ? read_added_tools(self, &item)
                                                                     : read_item(&self->turn.talk, &item)))
            return false;
    }
    return true;
}

static bool read_previous(response *self) {
    static const char name[] = "previous_response_id";
    exchange *call = self->turn.call;
    const char *id = NULL;
    json_t *history = NULL, *output = NULL;
    size_t bytes = 0;
    if (!read_string(call, name, &id))
        return false;
    if (!id)
        return require(call, "input");
    if (!recall(call, id, STORED_HISTORY, name, &history, &bytes) ||
        !recall(call, id, STORED_OUTPUT, name, &output, &bytes)) {
        call->code = call->status == 400 ? "previous_response_not_found" : NULL;
        json_decref(history);
        return false;
    }
    const bool is_read =
        ((!json_array_extend(self->turn.talk.messages, json_object_get(history, "messages")) &&
          !json_array_extend(self->added_tools, json_object_get(history, "tools"))) ||
         OUT_OF_MEMORY(call)) &&
        read_items(self, name, output);
    json_decref(history);
    json_decref(output);
    return is_read;
}

bool read_response_input(response *self) {
    exchange *call = self->turn.call;
    json_t *input = field(call, "input");
    if (!(self->added_tools = json_array()))
        return OUT_OF_MEMORY(call);
    if (!read_previous(self))
        return false;
    if (json_is_string(input))
        return add_message(&self->turn.talk, "user") && add_message_text(&self->turn.talk, input);
    return !input || json_is_array(input) ? read_items(self, "input", input)
                                          : REFUSE(call, "input", "must be a string or an array");
}
