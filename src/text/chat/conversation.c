/* Checks a chat's messages, tools and variables, and brings them into a template's form. */
#include "text/chat/conversation.h"

/* A template may spell a control token with one of these, as in '<|' + message.role + '|>'. */
#define KNOWN_ROLES "system developer user assistant tool function ipython "

/* Parses one of the request's texts. Both NULL and null give none. */
static sbj_value read_part(sbj_job *job, const char *name, const char *json, sbj_kind kind) {
    sb_error problem;
    const sbj_value value = json ? sbj_read_json(job, sb_text_of(json), &problem) : SBJ_OF(NONE);
    if (value.kind == SBJ_ABSENT)
        SBJ_FAIL(job, "the chat's %s are not valid JSON: %s", name, problem.message);
    if (value.kind != kind && value.kind != SBJ_NONE)
        SBJ_FAIL(job, "the chat's %s must be a JSON %s", name, kind == SBJ_LIST ? "array" : "object");
    return value;
}

sbj_value sb_text_of_parts(sbj_job *job, sbj_value content) {
    if (content.kind != SBJ_LIST)
        return content;
    sbj_buffer joined = {0};
    for (size_t i = 0; i < content.list->count; i++) {
        if (i)
            sbj_append_character(job, &joined, '\n', true);
        sbj_append(job, &joined, sb_field(job, content.list->items[i], "text").string);
    }
    return sbj_finish(job, &joined);
}

/* A picture gets its token as a text, for where the parts are joined. */
static sbj_value read_content(sbj_job *job, sbj_value content, size_t index, bool keeps_parts,
                              const sb_picture_texts *pictures) {
    if (!sbj_is_given(content))
        return sb_own_text(job, "");
    if (content.kind == SBJ_STRING)
        return content;
    if (content.kind != SBJ_LIST)
        SBJ_FAIL(job, "messages[%zu].content must be a string, a list of text parts or null", index);
    for (size_t i = 0; i < content.list->count; i++) {
        const sbj_value type = sb_field(job, content.list->items[i], "type"),
                        text = sb_field(job, content.list->items[i], "text");
        if (pictures && type.kind == SBJ_STRING && sb_text_equals(type.string->text, "image")) {
            if (!keeps_parts)
                sb_set_field(job, content.list->items[i], "text", sb_own_text(job, pictures->token));
            continue;
        }
        if (type.kind == SBJ_STRING && !sb_text_equals(type.string->text, "text"))
            SBJ_REFUSE(job,
                       "messages[%zu].content[%zu] has the type \"%.*s\"; only text, and an image whose "
                       "picture is given, are supported",
                       index, i, SB_QUOTED(type.string->text));
        if (type.kind != SBJ_STRING || text.kind != SBJ_STRING)
            SBJ_FAIL(job, "messages[%zu].content[%zu] must have a type and a text", index, i);
    }
    return keeps_parts ? content : sb_text_of_parts(job, content);
}

/* Arguments that are no JSON object, as a model may well produce, stay as they are if they may. */
static void parse_arguments(sbj_job *job, sbj_value calls, bool fills_gaps) {
    for (size_t i = 0; calls.kind == SBJ_LIST && i < calls.list->count; i++) {
        const sbj_value function = sb_field(job, calls.list->items[i], "function"),
                        arguments = sb_field(job, function, "arguments");
        if (arguments.kind != SBJ_STRING)
            continue;
        const sbj_value parsed =
            sbj_read_json(job, sbj_is_true(arguments) ? arguments.string->text : sb_text_of("{}"), NULL);
        if (parsed.kind == SBJ_DICT || fills_gaps)
            sb_set_field(job, function, "arguments",
                         parsed.kind == SBJ_DICT ? parsed : sbj_container(job, SBJ_DICT));
    }
}

void sb_drop_nulls(sbj_dict *fields) {
    size_t kept = 0;
    for (size_t i = 0; i < fields->count; i++)
        if (fields->items[i].value.kind != SBJ_NONE)
            fields->items[kept++] = fields->items[i];
    fields->count = kept;
}

static void read_message(sbj_job *job, sbj_value message, size_t index, sb_message_form form) {
    const sbj_value role = sb_field(job, message, "role");
    if (role.kind != SBJ_STRING)
        SBJ_FAIL(job, "messages[%zu] must be an object whose role is a string", index);
    if (sbj_word_index(KNOWN_ROLES, role.string->text) >= 0)
        sb_set_field(job, message, "role", sbj_text(job, role.string->text, false));
    const bool keeps_parts = form.text_parts && sb_text_equals(role.string->text, "user");
    sb_set_field(job, message, "content",
                 read_content(job, sb_field(job, message, "content"), index, keeps_parts, form.pictures));
    const sbj_value calls = sb_field(job, message, "tool_calls");
    if (!form.string_arguments)
        parse_arguments(job, calls, form.fills_gaps);
    if (calls.kind == SBJ_LIST && !calls.list->count)
        sb_set_field(job, message, "tool_calls", SBJ_OF(NONE));
    sb_drop_nulls(message.dict);
}

static void wrap_content(sbj_job *job, sbj_value message) {
    const sbj_value content = sb_field(job, message, "content");
    if (content.kind != SBJ_STRING)
        return;
    const sbj_value part = sbj_container(job, SBJ_DICT), parts = sbj_container(job, SBJ_LIST);
    sb_set_field(job, part, "type", sb_own_text(job, "text"));
    sb_set_field(job, part, "text", content);
    sbj_push(job, parts.list, part);
    sb_set_field(job, message, "content", parts);
}

/* Gives the field, which is first set if it is missing. */
static sbj_value fill(sbj_job *job, sbj_value holder, const char *key, sbj_value missing) {
    if (holder.kind == SBJ_DICT && !sbj_is_given(sb_field(job, holder, key)))
        sb_set_field(job, holder, key, missing);
    return sb_field(job, holder, key);
}

static void fill_tool(sbj_job *job, sbj_value function) {
    fill(job, function, "description", sb_own_text(job, ""));
    const sbj_value parameters = fill(job, function, "parameters", sbj_container(job, SBJ_DICT));
    fill(job, parameters, "type", sb_own_text(job, "object"));
    fill(job, parameters, "required", sbj_container(job, SBJ_LIST));
    const sbj_value properties = fill(job, parameters, "properties", sbj_container(job, SBJ_DICT));
    for (size_t i = 0; properties.kind == SBJ_DICT && i < properties.dict->count; i++)
        fill(job, properties.dict->items[i].value, "description", sb_own_text(job, ""));
}

void sb_conversation_read(sbj_job *job, const samebits_chat_request *request, sb_message_form form,
                          sbj_dict *variables) {
    const sbj_value messages = read_part(job, "messages", request->messages, SBJ_LIST);
    const sbj_value tools = read_part(job, "tools", request->tools, SBJ_LIST);
    const sbj_value extra = read_part(job, "variables", request->variables, SBJ_DICT);
    if (!sbj_is_true(messages))
        SBJ_FAIL(job, "the chat has no messages; give at least one");
    for (size_t i = 0; i < messages.list->count; i++)
        read_message(job, messages.list->items[i], i, form);
    for (size_t i = 0; tools.kind == SBJ_LIST && i < tools.list->count; i++) {
        if (tools.list->items[i].kind != SBJ_DICT)
            SBJ_FAIL(job, "tools[%zu] must be an object", i);
        if (form.fills_gaps)
            fill_tool(job, sb_field(job, tools.list->items[i], "function"));
    }
    if (form.habits)
        sb_tool_turns_fit(job, form.habits, messages.list, tools);
    for (size_t i = 0; form.only_parts && i < messages.list->count; i++)
        wrap_content(job, messages.list->items[i]);
    sbj_put(job, variables, sb_own_text(job, "messages"), messages);
    sbj_put(job, variables, sb_own_text(job, "tools"), sbj_is_true(tools) ? tools : SBJ_OF(NONE));
    sbj_put(job, variables, sb_own_text(job, "documents"), SBJ_OF(NONE));
    sbj_put(job, variables, sb_own_text(job, "add_generation_prompt"),
            sbj_boolean(request->ending == SAMEBITS_CHAT_REPLY));
    for (size_t i = 0; extra.kind == SBJ_DICT && i < extra.dict->count; i++) {
        const sbj_pair variable = extra.dict->items[i];
        if (sbj_word_index("messages tools add_generation_prompt ", variable.key.string->text) >= 0)
            SBJ_FAIL(job, "the chat's variables may not set \"%.*s\"", SB_QUOTED(variable.key.string->text));
        sbj_put(job, variables, variable.key, variable.value);
    }
}
