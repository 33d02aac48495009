/* Reads a response's tools, and turns each into a function. */
#include "server/protocols/common/dialect.h"
#include "server/protocols/responses/responses.h"

bool read_tool_name(const element *tool, const json_t *space, json_t **name) {
    json_t *own;
    if (!required_member(tool, "name", JSON_STRING, &own))
        return false;
    if (json_string_length(space) + json_string_length(own) > MOST_NAME_BYTES)
        return REFUSE(tool->call, tool->place.text, "its name and namespace may have %d bytes together",
                      MOST_NAME_BYTES);
    char joined[TOOL_NAME_BYTES];
    snprintf(joined, sizeof joined, "%s%s%s", space ? json_string_value(space) : "", space ? "__" : "",
             json_string_value(own));
    return (*name = json_string(joined)) != NULL || OUT_OF_MEMORY(tool->call);
}

/* A custom tool takes free text, which becomes its function's one parameter. Its grammar describes that. */
static bool add_custom(conversation *talk, const element *tool, json_t *name) {
    json_t *grammar = json_object_get(json_object_get(tool->value, "format"), "definition");
    element function = *tool;
    function.value =
        json_pack("{sOsO?s{sss{s{sssO*}}s[s]sb}sb}", "name", name, "description",
                  json_object_get(tool->value, "description"), "parameters", "type", "object", "properties",
                  "input", "type", "string", "description", json_is_string(grammar) ? grammar : NULL,
                  "required", "input", "additionalProperties", false, "strict", true);
    const bool is_added =
        function.value ? add_function(talk, &function, name, "parameters") : OUT_OF_MEMORY(talk->call);
    json_decref(function.value);
    return is_added;
}

static bool note_origin(response *self, const element *tool, json_t *space, const json_t *name) {
    if (!self->origins)
        self->origins = json_object();
    json_t *origin = json_pack("{sOsOsO*}", "name", json_object_get(tool->value, "name"), "type",
                               json_object_get(tool->value, "type"), "namespace", space);
    return !json_object_set_new(self->origins, json_string_value(name), origin) || OUT_OF_MEMORY(tool->call);
}

/* `allowed` has the names of the only tools to offer as its keys, or is NULL. */
static bool read_tool(response *self, const element *tool, json_t *space, const json_t *allowed) {
    conversation *talk = &self->turn.talk;
    const bool is_custom = sb_json_says(tool->value, "type", "custom");
    json_t *name;
    if (!is_custom && !sb_json_says(tool->value, "type", "function"))
        return refuse_type(tool, "function or custom, since the server runs no tool itself");
    if (!read_tool_name(tool, space, &name))
        return false;
    const bool is_read =
        (allowed && !json_object_get(allowed, json_string_value(json_object_get(tool->value, "name")))) ||
        ((is_custom ? add_custom(talk, tool, name) : add_function(talk, tool, name, "parameters")) &&
         (!(is_custom || space) || note_origin(self, tool, space, name)));
    json_decref(name);
    return is_read;
}

static bool read_namespace(response *self, const element *group, const json_t *allowed) {
    json_t *space, *tools;
    if (!required_member(group, "name", JSON_STRING, &space) ||
        !required_member(group, "tools", JSON_ARRAY, &tools))
        return false;
    const place list = place_of_member(group->place.text, "tools");
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const element tool = element_of(group->call, list.text, tools, i);
        if (!read_tool(self, &tool, space, allowed))
            return false;
    }
    return true;
}

/* Coding agents offer searches beside their own tools, whether or not their user wants them. A model is free
 * not to search, so that is only worth a warning. */
static bool read_list(response *self, const char *name, const json_t *tools, const json_t *allowed) {
    exchange *call = self->turn.call;
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const element tool = element_of(call, name, tools, i);
        const sb_text type = text_of_json(json_object_get(tool.value, "type"));
        if (json_array_size(tools) > 1 &&
            (sb_text_starts_with(type, sb_text_of("web_search")) || sb_text_equals(type, "tool_search")))
            set_warning(call, "the model was not offered %.40s, which the server cannot run", type.bytes);
        else if (!(sb_text_equals(type, "namespace") ? read_namespace(self, &tool, allowed)
                                                     : read_tool(self, &tool, NULL, allowed)))
            return false;
    }
    return true;
}

static bool read_lists(response *self, const json_t *allowed) {
    json_t *tools = NULL;
    return read_typed(self->turn.call, "tools", JSON_ARRAY, &tools) &&
           read_list(self, "tools", tools, allowed) &&
           read_list(self, "additional_tools", self->added_tools, allowed);
}

static bool read_allowed(response *self) {
    static const char name[] = "tool_choice.tools";
    exchange *call = self->turn.call;
    json_t *tools = NULL, *allowed = json_object(), *own;
    bool healthy = (allowed || OUT_OF_MEMORY(call)) &&
                   read_tool_mode(call, "tool_choice.mode", &self->turn.job.request) && require(call, name) &&
                   read_typed(call, name, JSON_ARRAY, &tools);
    for (size_t i = 0; healthy && i < json_array_size(tools); i++) {
        const element tool = element_of(call, name, tools, i);
        healthy = required_member(&tool, "name", JSON_STRING, &own) &&
                  (!json_object_set(allowed, json_string_value(own), json_true()) || OUT_OF_MEMORY(call));
    }
    healthy = healthy && read_lists(self, allowed);
    json_decref(allowed);
    return healthy;
}

bool read_response_tools(response *self) {
    enum { FUNCTION, CUSTOM, ALLOWED };
    static const char *const types[] = {"function", "custom", "allowed_tools", NULL};
    exchange *call = self->turn.call;
    generation_request *request = &self->turn.job.request;
    if (!json_is_object(field(call, "tool_choice")))
        return read_tool_mode(call, "tool_choice", request) && read_lists(self, NULL);
    size_t type = FUNCTION;
    json_t *name = NULL;
    if (!require(call, "tool_choice.type") || !read_word(call, "tool_choice.type", types, &type))
        return false;
    if (type == ALLOWED)
        return read_allowed(self);
    if (!require(call, "tool_choice.name") || !read_typed(call, "tool_choice.name", JSON_STRING, &name))
        return false;
    request->tool = name;
    request->tool_choice = TOOLS_REQUIRED;
    return read_lists(self, NULL);
}
