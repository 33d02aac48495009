/* As for whole replies, only what clients read may count, or a part of the text could be hidden elsewhere. */
#include "cli/verify/stream.h"

#include "base/sizes.h"

#define MOST_ITEMS 65536

/* The members whose pieces follow each other. Any other is replaced. */
static const char *const texts[] = {"content",           "text", "thinking", "response",
                                    "reasoning_content", "name", "input",    "arguments"};

static void note(saved_stream *self, samebits_status status, const char *message) {
    if (!self->problem.status)
        sb_error_set(&self->problem, status, "%s", message);
}

static void malformed(saved_stream *self) {
    note(self, SAMEBITS_ERROR_ARGUMENT, "the stream is not as the server writes it");
}

/* Takes the result of one of Jansson's calls. */
static void check_memory(saved_stream *self, int failed) {
    if (failed)
        note(self, SAMEBITS_ERROR_MEMORY, "out of memory for a stream");
}

static bool is_type(const json_t *piece, const char *type) {
    return sb_json_says(piece, "type", type);
}

static bool type_matches(const json_t *piece, const char *start, const char *end) {
    const char *type = json_string_value(json_object_get(piece, "type"));
    return type && sb_starts_with(type, start) && sb_ends_with(type, end);
}

/* Gives the object at that place in a list, which grows to have it, or NULL. A missing index is 0. */
static json_t *item_at(saved_stream *self, json_t *list, const json_t *index) {
    const json_int_t place = json_integer_value(index);
    const bool is_valid = json_is_array(list) && place >= 0;
    while (is_valid && !self->problem.status && json_array_size(list) <= (size_t)place &&
           self->made_items++ < MOST_ITEMS)
        check_memory(self, json_array_append_new(list, json_object()));
    json_t *item = is_valid ? json_array_get(list, (size_t)place) : NULL;
    if (!json_is_object(item))
        malformed(self);
    return self->problem.status ? NULL : item;
}

/* Jansson's strings cannot grow, and a copy for each piece would take quadratic time. */
static void append_text(saved_stream *self, json_t *object, const char *name, json_t *more) {
    if (!object || !json_is_string(more)) {
        malformed(self);
        return;
    }
    if (!json_is_string(json_object_get(object, name)))
        check_memory(self, json_object_set_new(object, name, json_string("")));
    json_t *text = json_object_get(object, name);
    char address[24];
    snprintf(address, sizeof address, "%p", (void *)text);
    if (!self->pieces)
        self->pieces = json_object();
    if (!self->problem.status && !json_object_get(self->pieces, address))
        check_memory(self, json_object_set_new(self->pieces, address, json_pack("[O]", text)));
    check_memory(self, json_array_append(json_object_get(self->pieces, address), more));
}

void stream_join_texts(saved_stream *self) {
    const char *address;
    json_t *list;
    json_object_foreach(self->pieces, address, list) {
        buffer joined = {0};
        for (size_t i = 0; i < json_array_size(list); i++) {
            const sb_text piece = text_of_json(json_array_get(list, i));
            buffer_add(&joined, piece.bytes, piece.length);
        }
        check_memory(self, joined.failed ||
                               (joined.length && json_string_setn_nocheck(json_array_get(list, 0),
                                                                          joined.bytes, joined.length)));
        buffer_free(&joined);
    }
    json_decref(self->pieces);
    self->pieces = NULL;
}

static void merge(saved_stream *self, json_t *into, json_t *piece);

/* An item with an index continues the one in that place. */
static void merge_list(saved_stream *self, json_t *list, const json_t *more) {
    for (size_t i = 0; i < json_array_size(more); i++) {
        json_t *item = json_array_get(more, i), *index = json_object_get(item, "index");
        if (json_object_get(item, "message"))
            malformed(self);
        else if (index)
            merge(self, item_at(self, list, index), item);
        else
            check_memory(self, json_array_append(list, item));
    }
}

static void merge_member(saved_stream *self, json_t *into, const char *name, json_t *value) {
    bool is_text = false;
    for (size_t i = 0; i < SB_COUNT(texts); i++)
        is_text |= json_is_string(value) && strcmp(name, texts[i]) == 0;
    if (json_is_array(value) && !json_object_get(into, name))
        check_memory(self, json_object_set_new(into, name, json_array()));
    json_t *earlier = json_object_get(into, name);
    if (earlier && !json_is_null(earlier) && (is_text || json_is_array(value) || json_is_object(value)) &&
        json_typeof(earlier) != json_typeof(value))
        malformed(self);
    else if (is_text)
        append_text(self, into, name, value);
    else if (json_is_array(value) && json_is_array(earlier))
        merge_list(self, earlier, value);
    else if (json_is_object(earlier) && json_is_object(value))
        merge(self, earlier, value);
    else if (!json_is_null(value))
        check_memory(self, json_object_set(into, name, value));
}

static void merge(saved_stream *self, json_t *into, json_t *piece) {
    const char *name;
    json_t *value;
    json_object_foreach(piece, name, value) {
        const bool is_delta = strcmp(name, "delta") == 0;
        if (is_delta && !json_object_get(into, "message"))
            check_memory(self, json_object_set_new(into, "message", json_object()));
        if (!self->problem.status)
            merge_member(self, into, is_delta ? "message" : name, value);
    }
}

/* ---- Anthropic's messages ---- */

static void add_block_delta(saved_stream *self, json_t *block, json_t *delta) {
    if (is_type(delta, "input_json_delta"))
        append_text(self, block, "input", json_object_get(delta, "partial_json"));
    else if (is_type(delta, "text_delta"))
        append_text(self, block, "text", json_object_get(delta, "text"));
    else if (is_type(delta, "thinking_delta"))
        append_text(self, block, "thinking", json_object_get(delta, "thinking"));
}

static void add_message_event(saved_stream *self, json_t *reply, json_t *event) {
    json_t *blocks = json_object_get(reply, "content"), *index = json_object_get(event, "index"),
           *delta = json_object_get(event, "delta");
    if (is_type(event, "message_start")) {
        check_memory(self, json_object_set_new(reply, "content", json_array()));
    } else if (is_type(event, "content_block_start")) {
        json_t *opened = json_object_get(event, "content_block");
        if (json_string_length(json_object_get(opened, "text")) ||
            json_string_length(json_object_get(opened, "thinking")))
            malformed(self);
        merge(self, item_at(self, blocks, index), opened);
    } else if (is_type(event, "content_block_delta")) {
        add_block_delta(self, item_at(self, blocks, index), delta);
    } else if (is_type(event, "message_delta")) {
        static const char *const names[] = {"stop_reason", "receipt", "decoding"};
        for (size_t i = 0; i < SB_COUNT(names); i++) {
            json_t *value = json_object_get(i ? event : delta, names[i]);
            check_memory(self, value && json_object_set(reply, names[i], value));
        }
    }
    self->is_complete = is_type(event, "message_stop");
}

/* ---- OpenAI's responses, whose last event has the whole reply ---- */

/* `deltas` has a text for each type of event that the item got. */
static bool adds_up_to(const json_t *deltas, const json_t *item) {
    const json_t *part = json_array_get(json_object_get(item, "content"), 0);
    const bool is_custom = is_type(item, "custom_tool_call");
    const char *type = is_type(item, "message")     ? "response.output_text.delta"
                       : is_type(item, "reasoning") ? "response.reasoning_text.delta"
                       : is_custom                  ? "response.custom_tool_call_input.delta"
                                                    : "response.function_call_arguments.delta";
    const json_t *sum = json_object_get(deltas, type),
                 *whole = part ? json_object_get(part, "text")
                               : json_object_get(item, is_custom ? "input" : "arguments");
    return json_object_size(deltas) == (sum != NULL) &&
           (sum ? json_equal(sum, whole) : !json_string_length(whole));
}

static void add_response_event(saved_stream *self, json_t *reply, json_t *event) {
    if (!json_object_get(reply, "output"))
        check_memory(self, json_object_set_new(reply, "output", json_array()));
    json_t *items = json_object_get(reply, "output"), *whole = json_object_get(event, "response");
    if (type_matches(event, "", ".delta"))
        append_text(self, item_at(self, items, json_object_get(event, "output_index")),
                    json_string_value(json_object_get(event, "type")), json_object_get(event, "delta"));
    if (!is_type(event, "response.completed") && !is_type(event, "response.incomplete"))
        return;
    stream_join_texts(self);
    const json_t *told = json_object_get(whole, "output");
    for (size_t i = 0; i < SB_MAX(json_array_size(items), json_array_size(told)); i++) {
        if (!adds_up_to(json_array_get(items, i), json_array_get(told, i)))
            note(self, SAMEBITS_ERROR_MISMATCH, "the stream's deltas are not what its last event says");
    }
    if (!json_is_object(whole))
        malformed(self);
    check_memory(self, json_array_set(self->replies, 0, whole));
    self->is_complete = true;
}

/* ---- Any stream ---- */

bool stream_takes(const saved_stream *self, const json_t *value, bool is_event) {
    const json_t *choices = json_object_get(value, "choices"), *done = json_object_get(value, "done");
    const bool is_chunk = json_object_get(json_array_get(choices, 0), "delta") ||
                          (self->replies && json_is_array(choices) && !json_array_size(choices));
    return is_event || is_chunk || json_is_false(done) || (self->replies && done);
}

bool stream_is_over(const saved_stream *self, const json_t *piece) {
    const json_t *id = json_object_get(json_array_get(self->replies, 0), "id"),
                 *own = json_object_get(piece, "id");
    bool have_stopped = self->replies != NULL;
    for (size_t i = 0; i < json_array_size(self->replies); i++)
        have_stopped &= sb_json_flag(json_array_get(self->replies, i), "stop");
    /* A later choice of llama-server's may start only when the first has stopped. */
    const bool is_later =
        json_integer_value(json_object_get(piece, "index")) >= (json_int_t)json_array_size(self->replies);
    return (have_stopped && !is_later) || (id && own && !json_equal(id, own));
}

void stream_add(saved_stream *self, json_t *piece) {
    const bool is_of_message =
        type_matches(piece, "message_", "") || type_matches(piece, "content_block_", "");
    const enum stream_form form = type_matches(piece, "response.", "") ? STREAM_OF_RESPONSE
                                  : is_of_message                      ? STREAM_OF_MESSAGE
                                                                       : STREAM_OF_CHUNKS;
    if (!self->replies) {
        check_memory(self, !(self->replies = json_array()));
        self->form = form;
    }
    if (json_object_get(piece, "error"))
        note(self, SAMEBITS_ERROR_ARGUMENT, "the stream ends in an error");
    const bool has_own_place = json_is_boolean(json_object_get(piece, "stop"));
    json_t *reply = item_at(self, self->replies, has_own_place ? json_object_get(piece, "index") : NULL);
    if (!json_is_object(piece) || form != self->form)
        malformed(self);
    if (self->problem.status)
        return;
    if (form == STREAM_OF_RESPONSE) {
        add_response_event(self, reply, piece);
    } else if (form == STREAM_OF_MESSAGE) {
        add_message_event(self, reply, piece);
    } else {
        merge(self, reply, piece);
        self->is_complete = sb_json_flag(piece, "done");
    }
}
