/* Turns Ollama's messages into OpenAI's, which chat templates take. */
#include "server/protocols/ollama/ollama.h"

/* The last message that made calls, and how many of them have their results. */
typedef struct open_calls {
    const json_t *list;
    size_t answered, total; /* the second counts the whole conversation's calls */
} open_calls;

/* Many templates need an id, which Ollama's clients may leave out. */
static bool read_call(conversation *self, const element *item, size_t number) {
    element function = {self->call, .place = place_of_member(item->place.text, "function")};
    json_t *id, *name, *arguments;
    if (!optional_member(item, "id", JSON_STRING, &id) ||
        !required_member(item, "function", JSON_OBJECT, &function.value) ||
        !required_member(&function, "name", JSON_STRING, &name) ||
        !optional_member(&function, "arguments", JSON_OBJECT, &arguments))
        return false;
    char numbered[32], *text = json_of_value(arguments, JSON_COMPACT);
    snprintf(numbered, sizeof numbered, "call_%zu", number);
    id = json_string_length(id) ? json_incref(id) : json_string(numbered);
    const bool is_added = add_call(self, id, name, arguments ? text : "{}");
    json_decref(id);
    free(text);
    return is_added;
}

static bool read_calls(conversation *self, const element *message, open_calls *calls) {
    json_t *list;
    if (!optional_member(message, "tool_calls", JSON_ARRAY, &list))
        return false;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const element item =
            element_of(self->call, place_of_member(message->place.text, "tool_calls").text, list, i);
        if (!read_call(self, &item, calls->total++))
            return false;
    }
    *calls = (open_calls){json_object_get(last_message(self), "tool_calls"), .total = calls->total};
    return true;
}

/* Go's clients send an empty text for none. */
static bool set_text(conversation *self, const char *name, json_t *text) {
    return !json_string_length(text) || !json_object_set(last_message(self), name, text) ||
           OUT_OF_MEMORY(self->call);
}

/* A result without an id answers the next call. */
static bool read_result(conversation *self, const element *message, open_calls *calls) {
    json_t *id, *name, *next = json_object_get(json_array_get(calls->list, calls->answered++), "id");
    return optional_member(message, "tool_call_id", JSON_STRING, &id) &&
           optional_member(message, "tool_name", JSON_STRING, &name) &&
           set_text(self, "tool_call_id", json_string_length(id) ? id : next) &&
           set_text(self, "name", name ? name : json_object_get(message->value, "name"));
}

bool add_ollama_images(conversation *self, const char *name, const json_t *images) {
    for (size_t i = 0; i < json_array_size(images); i++) {
        const json_t *data = json_array_get(images, i);
        if (!json_is_string(data))
            return REFUSE(self->call, place_of_item(name, i).text, "must be a string of base64");
        if (!add_message_picture(self, data, false))
            return false;
    }
    return true;
}

static bool read_message(conversation *self, const element *message, open_calls *calls) {
    json_t *role, *content, *thinking, *images;
    if (!required_member(message, "role", JSON_STRING, &role) ||
        !optional_member(message, "content", JSON_STRING, &content) ||
        !optional_member(message, "thinking", JSON_STRING, &thinking) ||
        !optional_member(message, "images", JSON_ARRAY, &images))
        return false;
    content = content ? json_incref(content) : json_string("");
    const bool is_added =
        add_message(self, json_string_value(role)) &&
        add_ollama_images(self, place_of_member(message->place.text, "images").text, images) &&
        add_message_text(self, content) && set_text(self, "reasoning_content", thinking);
    json_decref(content);
    if (is_added && sb_json_says(message->value, "role", "tool"))
        return read_result(self, message, calls);
    return is_added && read_calls(self, message, calls);
}

bool read_ollama_messages(conversation *self) {
    json_t *list = NULL;
    open_calls calls = {0};
    if (!read_typed(self->call, "messages", JSON_ARRAY, &list))
        return false;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const element message = element_of(self->call, "messages", list, i);
        if (!read_message(self, &message, &calls))
            return false;
    }
    return true;
}
