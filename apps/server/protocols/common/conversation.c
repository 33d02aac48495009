/* Makes the messages and tools that a client of chat completions would have sent, so that the tokens agree.
 */
#include "server/protocols/common/conversation.h"

/* A place that is too long loses its end. */
#define FORMAT_PLACE(made, ...)                                                                              \
    (snprintf((made).text, sizeof(made).text, __VA_ARGS__) < 0 ? (place){""} : (made))

place place_of_item(const char *list, size_t index) {
    place made;
    return FORMAT_PLACE(made, "%s[%zu]", list, index);
}

place place_of_member(const char *object, const char *name) {
    place made;
    return FORMAT_PLACE(made, "%s.%s", object, name);
}

bool optional_member(const element *item, const char *name, json_type type, json_t **value) {
    *value = sb_json_member(item->value, name);
    if (!json_is_object(item->value))
        return REFUSE(item->call, item->place.text, "must be an object");
    return !*value || json_typeof(*value) == type ||
           refuse_for_type(item->call, place_of_member(item->place.text, name).text, type);
}

bool required_member(const element *item, const char *name, json_type type, json_t **value) {
    return optional_member(item, name, type, value) &&
           (*value || REFUSE(item->call, place_of_member(item->place.text, name).text, "is required"));
}

bool refuse_type(const element *item, const char *known) {
    json_t *type;
    return required_member(item, "type", JSON_STRING, &type) &&
           REFUSE(item->call, item->place.text, "the type '%.40s' is not supported; use %s",
                  json_string_value(type), known);
}

/* Jansson's setters take a NULL, and then fail as they do without memory. */
static bool has_grown(conversation *self, int failure) {
    return !failure || OUT_OF_MEMORY(self->call);
}

json_t *last_message(const conversation *self) {
    return json_array_get(self->messages, json_array_size(self->messages) - 1);
}

bool add_message(conversation *self, const char *role) {
    return has_grown(self, json_array_append_new(self->messages, json_pack("{ss}", "role", role)));
}

bool join_message(conversation *self, const char *role) {
    return sb_json_says(last_message(self), "role", role) || add_message(self, role);
}

static json_t *part_of(json_t *text) {
    return json_pack("{sssO}", "type", "text", "text", text);
}

/* It takes the part over. */
static bool insert_part(conversation *self, json_t *message, json_t *part, bool is_first) {
    json_t *content = json_object_get(message, "content");
    if (!json_is_array(content)) {
        content = content ? json_pack("[o]", part_of(content)) : json_array();
        content = json_object_set_new(message, "content", content) ? NULL : content;
    }
    return has_grown(self, json_array_insert_new(content, is_first ? 0 : json_array_size(content), part));
}

/* One text stays a string, and a second turns it into a list of parts. */
static bool insert_text(conversation *self, json_t *message, json_t *text, bool is_first) {
    return json_object_get(message, "content") ? insert_part(self, message, part_of(text), is_first)
                                               : has_grown(self, json_object_set(message, "content", text));
}

bool add_message_picture(conversation *self, const json_t *data, bool is_url) {
    const sb_text text = text_of_json(data);
    json_t *part = json_pack("{ssss+%}", "type", "image_url", "image_url", is_url ? "" : "data:;base64,",
                             text.bytes, text.length);
    return insert_part(self, last_message(self), part, false);
}

bool add_message_text(conversation *self, json_t *text) {
    return insert_text(self, last_message(self), text, false);
}

bool add_instructions(conversation *self, json_t *text) {
    return (sb_json_says(json_array_get(self->messages, 0), "role", "system") ||
            has_grown(self, json_array_insert_new(self->messages, 0, json_pack("{ss}", "role", "system")))) &&
           insert_text(self, json_array_get(self->messages, 0), text, true);
}

bool add_content(conversation *self, const char *name, json_t *content,
                 bool (*add_part)(conversation *self, const element *part)) {
    if (json_is_string(content))
        return add_message_text(self, content);
    if (!json_is_array(content))
        return REFUSE(self->call, name, "must be a string or an array");
    for (size_t i = 0; i < json_array_size(content); i++) {
        const element part = element_of(self->call, name, content, i);
        if (!add_part(self, &part))
            return false;
    }
    return true;
}

/* A message has room for only one reasoning. */
bool add_reasoning(conversation *self, sb_text text) {
    static const char name[] = "reasoning_content";
    if (!text.length)
        return true;
    return (json_object_get(last_message(self), name) ? add_message : join_message)(self, "assistant") &&
           has_grown(self,
                     json_object_set_new(last_message(self), name, json_stringn(text.bytes, text.length)));
}

bool add_call(conversation *self, json_t *id, json_t *name, const char *arguments) {
    if (!join_message(self, "assistant"))
        return false;
    json_t *message = last_message(self);
    if (!json_object_get(message, "tool_calls") &&
        !has_grown(self, json_object_set_new(message, "tool_calls", json_array())))
        return false;
    json_t *made = json_pack("{sOsss{sOss}}", "id", id, "type", "function", "function", "name", name,
                             "arguments", arguments);
    return has_grown(self, json_array_append_new(json_object_get(message, "tool_calls"), made));
}

bool add_result(conversation *self, json_t *id) {
    return add_message(self, "tool") &&
           has_grown(self, json_object_set(last_message(self), "tool_call_id", id));
}

/* Templates print a function's members in their order, so that is kept. */
bool add_function(conversation *self, const element *tool, json_t *name, const char *schema_name) {
    json_t *value;
    if (!optional_member(tool, "description", JSON_STRING, &value) ||
        !optional_member(tool, schema_name, JSON_OBJECT, &value))
        return false;
    json_t *made = json_pack("{sss{}}", "type", "function", "function");
    if (!has_grown(self, json_array_append_new(self->tools, made)))
        return false;
    const char *key;
    json_object_foreach(tool->value, key, value) {
        const bool is_schema = !strcmp(key, schema_name), is_name = !strcmp(key, "name");
        if (json_is_null(value) ||
            !(is_schema || is_name || !strcmp(key, "description") || !strcmp(key, "strict")))
            continue;
        if (!has_grown(self, json_object_set(json_object_get(made, "function"),
                                             is_schema ? "parameters" : key, is_name ? name : value)))
            return false;
    }
    return true;
}
