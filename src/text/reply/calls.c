/* Reads tool calls, and gives their arguments as a JSON object. What only looks like a call stays text. */
#include "base/fpu.h"
#include "base/sizes.h"
#include "text/reply/reply.h"

#include <stdlib.h>

static void put(sb_reply_decoder *self, const char *text) {
    sb_bytes_append(&self->arguments, sb_text_of(text), &self->error);
}

static bool awaits_more(const sb_reply_decoder *self) {
    return self->at == self->text.length && !self->is_whole;
}

/* The tools are read only for a call that needs them, so no decoder keeps more than one. */
static const json_t *find_tool(sb_reply_decoder *self, sb_text name) {
    json_t *tools = NULL, **found = &self->call.tool;
    if (*found && sb_text_same(name, sb_json_text(sb_tool_member(*found, "name"))))
        return *found;
    json_decref(*found);
    *found = NULL;
    sb_json_from_argument("tools", sb_text_of(self->options.tools), SB_REPLY_JSON, &tools, &self->error);
    for (size_t i = 0; i < json_array_size(tools) && !*found; i++)
        if (sb_text_same(name, sb_json_text(sb_tool_member(json_array_get(tools, i), "name"))))
            *found = json_incref(json_array_get(tools, i));
    json_decref(tools);
    return *found;
}

/* Without tags, only the name of a tool tells a call from an answer in JSON. The grammar of a strict tool
 * watches for such a call only in a bare form. */
static bool may_call(sb_reply_decoder *self, sb_text name) {
    if (self->call.is_tagged && self->form->style != SB_CALL_TAGS)
        return true;
    const json_t *tool = find_tool(self, name);
    return self->call.is_tagged || (tool && (self->form->is_bare || !sb_tool_is_strict(tool)));
}

static bool give_back(sb_reply_decoder *self) {
    sb_reply_emit_from(self, SAMEBITS_REPLY_TEXT, self->held);
    self->trims = false;
    return sb_reply_enter(self, SB_REPLY_CONTENT);
}

/* ---- A call's head ---- */

static sb_match match_arguments(const sb_reply_decoder *self, size_t at) {
    const sb_reply_form *form = self->form;
    const char *const starts[] = {"{", form->string_argument, form->argument,
                                  form->tail ? form->tail : form->calls.end};
    sb_match best = SB_ABSENT;
    for (size_t i = 0; i < (form->style == SB_CALL_TAGS ? SB_COUNT(starts) : 1); i++) {
        const sb_match found = sb_match_pattern(starts[i], self->text, at, &(sb_matched){0});
        best = SB_MAX(best, found);
    }
    return best;
}

static void begin_call(sb_reply_decoder *self, sb_text name) {
    sb_reply_call *call = &self->call;
    sb_reply_emit(self, SAMEBITS_REPLY_CALL, name);
    self->at = sb_skip_blanks(self->text, self->at);
    self->state = self->text.bytes[self->at] == '{' ? SB_REPLY_ARGUMENTS : SB_REPLY_TAGS;
    put(self, self->state == SB_REPLY_TAGS ? "{" : "");
    call->has_argument = false;
    call->json.closers.count = 0;
    call->json = (sb_loose_json){&self->arguments, &self->error, self->form->quote, self->at,
                                 .closers = call->json.closers};
}

sb_match sb_reply_take_head(sb_reply_decoder *self) {
    for (size_t i = 0; i < SB_MOST_VARIANTS; i++) {
        sb_matched head = {0};
        sb_match found = sb_match_pattern(self->form->heads[i], self->text, self->at, &head);
        found = found == SB_WHOLE ? match_arguments(self, head.end) : found;
        if (found == SB_BEGUN && (!self->is_whole || (self->is_cut && self->form->text_end)))
            return SB_BEGUN;
        if (found != SB_WHOLE)
            continue;
        if (!may_call(self, head.name))
            return give_back(self) ? SB_WHOLE : SB_ABSENT;
        self->at = head.end;
        begin_call(self, head.name);
        return SB_WHOLE;
    }
    return SB_ABSENT;
}

static bool leave_calls(sb_reply_decoder *self) {
    self->trims = true;
    return sb_reply_enter(self, SB_REPLY_BETWEEN);
}

static bool read_calls(sb_reply_decoder *self) {
    sb_reply_call *call = &self->call;
    const bool has_list = self->form->style == SB_CALL_ENVELOPE;
    sb_reply_skip(self, !has_list ? SB_BLANKS : call->follows_call ? SB_BLANKS ",]" : SB_BLANKS "[");
    if (call->follows_call) {
        self->held = self->at;
        const sb_match found = sb_reply_take(self, self->form->calls.end, true, NULL);
        if (found)
            return found == SB_WHOLE && leave_calls(self);
    }
    const sb_match found = sb_reply_take_head(self);
    if (found)
        return found == SB_WHOLE;
    if (self->at == self->text.length || self->text.bytes[self->at] != '{')
        return call->follows_call ? leave_calls(self) : give_back(self);
    call->start = self->at;
    call->scanner = (sb_json_scanner){0};
    sb_json_scan(&call->scanner, self->text.bytes[self->at++]);
    return sb_reply_enter(self, SB_REPLY_ENVELOPE);
}

/* ---- Arguments in JSON ---- */

/* Tells whether the brackets are closed. A tag outside a string closes them all. */
static bool close_brackets(sb_reply_decoder *self) {
    sb_json_scanner *scanner = &self->call.scanner;
    while (scanner->depth && self->at < self->text.length &&
           (scanner->in_string || self->text.bytes[self->at] != '<'))
        sb_json_scan(scanner, self->text.bytes[self->at++]);
    return !scanner->depth || !awaits_more(self);
}

/* Gives NULL for a text that is no JSON. */
static json_t *parse(sb_reply_decoder *self, sb_text text) {
    sb_error problem;
    json_t *value = NULL;
    if (sb_json_from_text(text, SB_REPLY_JSON, &value, &problem) == SAMEBITS_ERROR_MEMORY)
        self->error = problem;
    return value;
}

static void emit_whole_call(sb_reply_decoder *self, json_t *name, const json_t *arguments) {
    char *dumped;
    SB_WITH_DEFAULT_FPU(dumped = arguments ? sb_json_to_text(arguments, 0) : NULL);
    self->names = self->names ? self->names : json_array();
    if ((arguments && !dumped) || json_array_append(self->names, name)) {
        sb_error_set(&self->error, SAMEBITS_ERROR_MEMORY, "out of memory for a tool call");
    } else {
        sb_reply_emit(self, SAMEBITS_REPLY_CALL, sb_json_text(name));
        put(self, dumped ? dumped : "{}");
    }
    free(dumped);
}

/* The arguments may come before the name, as a string, or not at all. */
static bool read_envelope(sb_reply_decoder *self) {
    if (!close_brackets(self))
        return false;
    json_t *call = parse(self, sb_text_slice(self->text, self->call.start, self->at));
    json_t *name = json_object_get(call, "name"), *given = json_object_get(call, "arguments");
    given = given ? given : json_object_get(call, "parameters");
    json_t *arguments = json_is_string(given) ? parse(self, sb_json_text(given)) : json_incref(given);
    const bool has_none = sb_json_is_absent(given) || (json_is_string(given) && !json_string_length(given));
    const bool is_call = json_is_string(name) && (given || self->call.is_tagged) &&
                         (has_none || json_is_object(arguments)) && may_call(self, sb_json_text(name));
    if (is_call)
        emit_whole_call(self, name, has_none ? NULL : arguments);
    json_decref(arguments);
    json_decref(call);
    return is_call ? sb_reply_enter(self, SB_REPLY_TAIL) : give_back(self);
}

static bool read_arguments(sb_reply_decoder *self) {
    sb_reply_call *call = &self->call;
    const bool is_over = sb_loose_json_read(&call->json, self->text, self->is_whole && !self->is_cut);
    self->at = call->json.at;
    call->scanner =
        (sb_json_scanner){.depth = call->json.closers.count + (self->form->style == SB_CALL_ENVELOPE)};
    return is_over && sb_reply_enter(self, SB_REPLY_BRACKETS);
}

/* ---- Arguments in tags ---- */

/* Under a grammar, a string that is not plain text comes as JSON. */
static void expect_value(sb_reply_decoder *self, sb_text key, bool is_string) {
    sb_reply_call *call = &self->call;
    const json_t *root = sb_tool_member(call->tool, "parameters");
    const json_t *schema = json_object_getn(json_object_get(sb_schema_follow(root, root, NULL), "properties"),
                                            key.bytes, key.length);
    const bool is_forced =
        schema && sb_tool_is_enforced(&self->options, call->tool) && !sb_schema_is_text(root, schema);
    const unsigned types = sb_schema_types(root, schema);
    call->types = is_forced || self->form->string_argument ? SB_TYPE_ANY : types & ~(unsigned)SB_TYPE_STRING;
    call->is_string = (is_string && !is_forced) || !call->types;
    call->is_json = !call->is_string && (call->types == SB_TYPE_ANY || !(types & SB_TYPE_STRING));
    call->start = self->at;
    call->scanner = (sb_json_scanner){0};
}

static bool read_tags(sb_reply_decoder *self) {
    sb_text key;
    const sb_match as_string = sb_reply_take(self, self->form->string_argument, true, &key);
    const sb_match found = as_string ? as_string : sb_reply_take(self, self->form->argument, true, &key);
    if (found == SB_BEGUN)
        return false;
    if (found == SB_ABSENT) {
        put(self, "}");
        return sb_reply_enter(self, SB_REPLY_TAIL);
    }
    expect_value(self, key, as_string == SB_WHOLE);
    put(self, self->call.has_argument ? ", \"" : "\"");
    sb_append_escaped(&self->arguments, key, &self->error);
    put(self, self->call.is_string ? "\": \"" : "\": ");
    self->call.has_argument = true;
    self->trims = self->form->pads_values;
    return sb_reply_enter(self, SB_REPLY_VALUE);
}

static unsigned type_starting(char byte) {
    static const char starts[] = "\"ntf[{";
    static const unsigned types[] = {SB_TYPE_STRING,  SB_TYPE_NULL,  SB_TYPE_BOOLEAN,
                                     SB_TYPE_BOOLEAN, SB_TYPE_ARRAY, SB_TYPE_OBJECT};
    return sb_is_among(byte, starts) ? types[strchr(starts, byte) - starts] : SB_TYPE_NUMBER;
}

/* A value that is not JSON of an expected type is passed on as a string. */
static void put_value(sb_reply_decoder *self, sb_text value) {
    sb_bytes *out = &self->arguments;
    const size_t before = out->count;
    sb_loose_json json = {out, &self->error, .at = sb_skip_blanks(value, 0)};
    const bool is_json = sb_loose_json_read(&json, value, true) && json.phase != SB_LOOSE_BROKEN &&
                         sb_skip_blanks(value, json.at) == value.length;
    free(json.closers.items);
    if (self->error.status || (is_json && self->call.types & type_starting(out->items[before])))
        return;
    out->count = before;
    put(self, "\"");
    sb_append_escaped(out, value, &self->error);
    put(self, "\"");
}

/* Moves to the closing tag, or to where that may be starting. One inside a string of JSON does not count. */
static void find_value_end(sb_reply_decoder *self, sb_text tag) {
    sb_reply_call *call = &self->call;
    const sb_text text = self->text;
    if (!call->is_json || call->start == text.length || !sb_is_among(text.bytes[call->start], "{[\"")) {
        self->at = sb_find_marker(text, self->at, tag);
        return;
    }
    for (; self->at < text.length; self->at++) {
        const sb_text rest = sb_text_slice(text, self->at, SB_MIN(text.length, self->at + tag.length));
        if (!call->scanner.in_string && sb_text_starts_with(tag, rest))
            return;
        sb_json_scan(&call->scanner, text.bytes[self->at]);
    }
}

static bool read_value(sb_reply_decoder *self) {
    sb_reply_call *call = &self->call;
    const sb_text text = self->text, tag = sb_text_of(self->form->argument_end);
    if (self->trims && self->at < text.length) {
        call->start = self->at += text.bytes[self->at] == '\n';
        self->trims = false;
    }
    find_value_end(self, tag);
    const bool is_there = self->at + tag.length <= text.length;
    const bool is_over = is_there || (self->is_whole && !self->is_cut);
    const bool is_padded =
        self->form->pads_values && self->at > call->start && text.bytes[self->at - 1] == '\n';
    const sb_text value = sb_text_slice(text, call->start, self->at - is_padded);
    if (call->is_string) {
        sb_append_escaped(&self->arguments, value, &self->error);
        call->start += value.length;
        put(self, is_over ? "\"" : "");
    } else if (is_over) {
        put_value(self, value);
    }
    if (is_over)
        self->at = is_there ? self->at + tag.length : text.length;
    return is_over && sb_reply_enter(self, SB_REPLY_TAGS);
}

/* ---- After the arguments ---- */

static bool read_tail(sb_reply_decoder *self) {
    if (self->options.one_call)
        return sb_reply_enter(self, SB_REPLY_COMPLETE);
    const bool has_tail = self->form->style != SB_CALL_ENVELOPE;
    if (has_tail && sb_reply_take(self, self->form->tail, true, NULL) == SB_BEGUN)
        return false;
    self->has_called = self->call.follows_call = true;
    return self->call.is_tagged && self->form->calls.start ? sb_reply_enter(self, SB_REPLY_CALLS)
                                                           : leave_calls(self);
}

bool sb_reply_read_call(sb_reply_decoder *self) {
    switch (self->state) {
    case SB_REPLY_CALLS:
        return read_calls(self);
    case SB_REPLY_ENVELOPE:
        return read_envelope(self);
    case SB_REPLY_ARGUMENTS:
        return read_arguments(self);
    case SB_REPLY_TAGS:
        return read_tags(self);
    case SB_REPLY_VALUE:
        return read_value(self);
    case SB_REPLY_BRACKETS:
        return close_brackets(self) && sb_reply_enter(self, SB_REPLY_TAIL);
    case SB_REPLY_TAIL:
        return read_tail(self);
    default:
        return false;
    }
}
