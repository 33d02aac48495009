/* Reads a request for a message into a generation, and words its refusals. */
#include "server/protocols/anthropic/anthropic.h"
#include "server/protocols/common/dialect.h"

static const char *const fields[FAULT_COUNT] = {
    [FAULT_PROMPT] = "messages",      [FAULT_LENGTH] = "prompt is too long", /* clients look for it */
    [FAULT_STOPS] = "stop_sequences", [FAULT_SCHEMA] = "output_config.format",
    [FAULT_TOOLS] = "tools",          [FAULT_TOOL_CHOICE] = "tool_choice"};

/* clang-format off */
static const known_field known_fields[] = {
    /* These change only the speed, the bill or what is logged. */
    INERT("model"), INERT("metadata"), INERT("cache_control"), INERT("service_tier"), INERT("speed"),
    INERT("inference_geo"), INERT("diagnostics"), INERT("user_profile_id"), INERT("workspace_id"),
    INERT("billing_policy"), INERT("server_timeout_minutes"), INERT("anthropic_version"), INERT("anthropic_beta"),
    /* These act when a model declines or a context runs out, and the second is an error here. */
    INERT("fallbacks"), INERT("fallback_credit_token"), INERT("context_management"),
    /* Thinking is always shown, and only max_tokens ends it. */
    INERT("thinking.display"), INERT("thinking.budget_tokens"), INERT("output_config.task_budget"),
    IDLE("container", ""), IDLE("compaction", ""), IDLE("resumption", ""),
    {"thread", "", "send all the messages"}, {"mcp_servers", "", "let the client call them, as tools"},
    {0},
};
/* clang-format on */

static const char *error_type(unsigned status) {
    static const struct {
        unsigned status;
        const char *type;
    } types[] = {{401, "authentication_error"}, {403, "permission_error"}, {404, "not_found_error"},
                 {413, "request_too_large"},    {429, "rate_limit_error"}, {500, "api_error"},
                 {503, "overloaded_error"}};
    for (size_t i = 0; i < SB_COUNT(types); i++)
        if (types[i].status == status)
            return types[i].type;
    return "invalid_request_error";
}

static void put_refusal(buffer *out, const exchange *call) {
    put(out,
        "%s{'type':'error','error':{'type':'%s','message':", call->is_stream ? "event: error\ndata: " : "",
        error_type(call->status));
    put_string(out, call->error.message);
    /* The SDK's tool runner asks for a thread, and at this code goes on without one. */
    if (!strcmp(call->parameter, "thread"))
        put(out, ",'details':{'error_code':'thread_unsupported_request'}");
    put(out, call->is_stream ? "}}\n\n" : "}}");
}

const protocol anthropic = {put_refusal, .known_fields = known_fields};

/* Anthropic runs its other types of tool itself, or has trained its models on their schemas. */
static bool read_tool(conversation *talk, const element *tool) {
    json_t *type, *name, *schema;
    if (!optional_member(tool, "type", JSON_STRING, &type))
        return false;
    if (type && !sb_json_says(tool->value, "type", "custom"))
        return refuse_type(tool, "a tool with an input_schema, which the client runs");
    return required_member(tool, "name", JSON_STRING, &name) &&
           required_member(tool, "input_schema", JSON_OBJECT, &schema) &&
           add_function(talk, tool, name, "input_schema");
}

static bool read_tools(turn *self) {
    enum { NAMED = TOOLS_REQUIRED + 1 };
    static const char *const types[] = {
        [TOOLS_AUTO] = "auto", [TOOLS_NONE] = "none", [TOOLS_REQUIRED] = "any", [NAMED] = "tool", NULL};
    exchange *call = self->call;
    generation_request *request = &self->job.request;
    json_t *tools = NULL, *given = NULL, *name = NULL;
    size_t type = TOOLS_AUTO;
    if (!read_typed(call, "tools", JSON_ARRAY, &tools) ||
        !read_typed(call, "tool_choice", JSON_OBJECT, &given) ||
        (given && !require(call, "tool_choice.type")) || !read_word(call, "tool_choice.type", types, &type) ||
        !read_switch(call, "tool_choice.disable_parallel_tool_use", &request->one_call) ||
        (type == NAMED &&
         !(require(call, "tool_choice.name") && read_typed(call, "tool_choice.name", JSON_STRING, &name))))
        return false;
    request->tool = name;
    request->tool_choice = name ? TOOLS_REQUIRED : (tool_choice)type;
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const element tool = element_of(call, "tools", tools, i);
        if (!read_tool(&self->talk, &tool))
            return false;
    }
    return true;
}

/* Without a word on it, the model thinks as its template says. */
static bool read_thinking(exchange *call, generation_request *request) {
    enum { DISABLED, ENABLED, ADAPTIVE };
    static const char *const types[] = {"disabled", "enabled", "adaptive", "between_tools", NULL};
    json_t *given = NULL;
    size_t type = ADAPTIVE;
    if (!read_reasoning_effort(call, "output_config.effort", request) ||
        !read_typed(call, "thinking", JSON_OBJECT, &given) || (given && !require(call, "thinking.type")) ||
        !read_word(call, "thinking.type", types, &type))
        return false;
    request->wants_reasoning = type == ENABLED;
    if (type == DISABLED) {
        request->skips_reasoning = true;
        request->reasoning_effort = NULL;
    }
    return true;
}

static turn *read_request(exchange *call) {
    turn *self = turn_create(call, sizeof *self);
    if (!self)
        return NULL;
    generation_request *request = &self->job.request;
    const char *format = field(call, "output_format") ? "output_format" : "output_config.format";
    json_t *config;
    int64_t most = 0;
    if (!read_anthropic_messages(&self->talk) || !read_tools(self) ||
        !read_typed(call, "output_config", JSON_OBJECT, &config) || !read_thinking(call, request) ||
        !read_format(call, format, place_of_member(format, "schema").text, request) ||
        !read_stops(call, "stop_sequences", request) ||
        !read_integer(call, "max_tokens", 0, INT32_MAX, &most))
        return NULL;
    request->sampling.max_new_tokens = (size_t)most;
    request->ending = choose_ending(&self->talk);
    self->job.put_news = put_message_events;
    self->job.put_ending = put_message_ending;
    return self;
}

bool serve_messages(exchange *call) {
    turn *self = read_request(call);
    return self && require(call, "max_tokens") && turn_answer(self, fields);
}

bool serve_message_tokens(exchange *call) {
    turn *self = read_request(call);
    size_t count;
    if (!self || !turn_count(self, fields, &count))
        return false;
    put(&call->reply, "{'input_tokens':%zu}", count);
    return true;
}
