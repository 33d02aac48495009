/* Writes a generation as a response, whole or as a stream of events, and stores it. */
#include "server/protocols/common/dialect.h"
#include "server/protocols/responses/responses.h"

#include <inttypes.h>

/* What the protocol calls each kind of item, and the events and the member that carry its text. */
typedef struct item_form {
    const char *type, *id_prefix, *events, *member;
    bool has_part; /* the text lies in the one part of the item's content */
} item_form;

static const item_form message_form = {"message", "msg", "output_text", "text", true},
                       reasoning_form = {"reasoning", "rs", "reasoning_text", "text", true},
                       function_form = {"function_call", "fc", "function_call_arguments", "arguments", false},
                       custom_form = {"custom_tool_call", "ctc", "custom_tool_call_input", "input", false};

typedef struct output_item {
    response *owner;
    size_t index;
    const block *block;
    const item_form *form;
    const json_t *origin; /* of a call's tool, or NULL */
} output_item;

static output_item item_at(turn *self, size_t index) {
    output_item item = {(response *)self, index, &self->blocks[index], &message_form, NULL};
    if (item.block->kind == SAMEBITS_REPLY_REASONING)
        item.form = &reasoning_form;
    if (item.block->kind != SAMEBITS_REPLY_CALL)
        return item;
    const sb_text name = block_name(self, item.block);
    char key[TOOL_NAME_BYTES + 1];
    snprintf(key, sizeof key, "%.*s", (int)SB_MIN(name.length, sizeof key), name.bytes);
    item.origin = json_object_get(item.owner->origins, key);
    item.form = sb_json_says(item.origin, "type", "custom") ? &custom_form : &function_form;
    return item;
}

/* ---- Items ---- */

static void put_item_id(const output_item *item, buffer *out) {
    put(out, "'%s_%0*" PRIx64 "%zx'", item->form->id_prefix, ID_DIGITS, item->owner->turn.job.id,
        item->index);
}

/* A custom tool gets the one argument of its function, or all that the model wrote if that has none. */
static void put_item_text(const output_item *item, buffer *out) {
    sb_text text = block_text(&item->owner->turn, item->block);
    json_t *arguments = NULL;
    if (item->form == &custom_form)
        out->failed |= value_of_json(text.bytes, text.length, &arguments, NULL) == SAMEBITS_ERROR_MEMORY;
    const json_t *input = json_object_get(arguments, "input");
    text = json_is_string(input) ? text_of_json(input) : text;
    put_text(out, text.bytes, text.length);
    json_decref(arguments);
}

static void put_part(const output_item *item, buffer *out) {
    put(out, "{'type':'%s','text':", item->form->events);
    put_item_text(item, out);
    put(out, item->form == &message_form ? ",'annotations':[],'logprobs':[]}" : "}");
}

static void put_call(const output_item *item, buffer *out) {
    const json_t *space = json_object_get(item->origin, "namespace");
    const sb_text name = item->origin ? text_of_json(json_object_get(item->origin, "name"))
                                      : block_name(&item->owner->turn, item->block);
    put(out, ",'call_id':'call_%016" PRIx64 "','name':", item->block->call_id);
    put_text(out, name.bytes, name.length);
    if (space) {
        put(out, ",'namespace':");
        put_json(out, space);
    }
    put(out, ",'%s':", item->form->member);
    put_item_text(item, out);
}

/* Only the last item can have been cut short, and it reaches the end of the text. */
static void put_item(const output_item *item, bool is_done, buffer *out) {
    const choice *news = item->owner->turn.job.choices;
    const bool is_cut = news->finish == CHOICE_CUT_SHORT && item->block->end == news->text.length;
    put(out, "{'id':");
    put_item_id(item, out);
    put(out, ",'type':'%s','status':'%s'", item->form->type,
        !is_done ? "in_progress"
        : is_cut ? "incomplete"
                 : "completed");
    if (item->form->has_part) {
        put(out, ",%s,'content':[", item->form == &message_form ? "'role':'assistant'" : "'summary':[]");
        if (is_done)
            put_part(item, out);
        put(out, "]");
    } else {
        put_call(item, out);
    }
    put(out, "}");
}

/* ---- The response ---- */

static void put_echo(buffer *out, const exchange *call, const char *name, const char *absent) {
    const json_t *given = sb_json_member(call->fields, name);
    put(out, ",'%s':", name);
    if (given)
        put_json(out, given);
    else
        put(out, "%s", absent);
}

static void put_settings(const response *self, buffer *out) {
    static const char *const echoed[][2] = {{"instructions", "null"},
                                            {"max_output_tokens", "null"},
                                            {"metadata", "{}"},
                                            {"parallel_tool_calls", "true"},
                                            {"previous_response_id", "null"},
                                            {"reasoning", "{'effort':null,'summary':null}"},
                                            {"text", "{'format':{'type':'text'}}"},
                                            {"tool_choice", "'auto'"},
                                            {"tools", "[]"}};
    const samebits_request *sampling = &self->turn.job.request.sampling;
    for (size_t i = 0; i < SB_COUNT(echoed); i++)
        put_echo(out, self->turn.call, echoed[i][0], echoed[i][1]);
    put(out, ",'temperature':%g,'top_p':%g,'store':%s,'background':false,'truncation':'disabled'",
        (double)sampling->temperature, (double)sampling->top_p, self->stores ? "true" : "false");
}

static const char *status_of(const response *self) {
    return self->turn.job.choices->finish == CHOICE_CUT_SHORT ? "incomplete" : "completed";
}

/* One that has no output yet is in progress. */
static void put_response(const response *self, const buffer *output, buffer *out) {
    const generation *job = &self->turn.job;
    const bool is_cut = output && job->choices->finish == CHOICE_CUT_SHORT;
    put(out, "{'id':'" RESPONSE_PREFIX "%0*" PRIx64 "','object':'response','created_at':%" PRId64 ",'model':",
        ID_DIGITS, job->id, self->turn.call->arrived);
    put_string(out, reply_model_name(self->turn.call));
    put(out, ",'status':'%s','error':null,'incomplete_details':%s", output ? status_of(self) : "in_progress",
        is_cut ? "{'reason':'max_output_tokens'}" : "null");
    put_settings(self, out);
    if (!output) {
        put(out, ",'output':[],'usage':null}");
        return;
    }
    const generation_usage usage = generation_count(job);
    put(out, ",'output':");
    buffer_add(out, output->bytes, output->length);
    out->failed |= output->failed;
    put(out,
        ",'usage':{'input_tokens':%zu,'input_tokens_details':{'cached_tokens':%zu,'cache_write_tokens':0},"
        "'output_tokens':%zu,'output_tokens_details':{'reasoning_tokens':%zu},'total_tokens':%zu}",
        usage.prompt_tokens, usage.cached_tokens, usage.generated_tokens, job->choices->reasoning_tokens,
        usage.prompt_tokens + usage.generated_tokens);
    put_extensions(out, &self->turn);
    put(out, "}");
}

/* It is stored before the client can learn that it is finished. */
static void put_finished(response *self, buffer *out) {
    exchange *call = self->turn.call;
    buffer output = {0};
    put(&output, "[");
    for (size_t i = 0; i < self->turn.block_count; i++) {
        const output_item item = item_at(&self->turn, i);
        put_comma(&output);
        put_item(&item, true, &output);
    }
    put(&output, "]");
    const size_t start = out->length;
    put_response(self, &output, out);
    if (self->stores && !out->failed) {
        const sb_text parts[] = {[STORED_REPLY] = {out->bytes + start, out->length - start},
                                 [STORED_OUTPUT] = {output.bytes, output.length},
                                 [STORED_HISTORY] = sb_text_of(self->history)};
        char id[sizeof RESPONSE_PREFIX + ID_DIGITS];
        snprintf(id, sizeof id, RESPONSE_PREFIX "%0*" PRIx64, ID_DIGITS, self->turn.job.id);
        const sb_status status = store_add(call->owner, call->key, id, parts);
        out->failed = status == SAMEBITS_ERROR_MEMORY;
        if (status == SAMEBITS_ERROR_ARGUMENT) {
            self->stores = false;
            set_warning(call, "the response is too large to be stored; see --store-size");
            out->length = start;
            put_response(self, &output, out);
        }
    }
    buffer_free(&output);
}

/* ---- Events. Each of the first two leaves its object open. ---- */

static void open_event(response *self, const char *subject, const char *change, buffer *out) {
    put(out, "event: response.%s%s\ndata: {'type':'response.%s%s','sequence_number':%zu", subject, change,
        subject, change, self->event_count++);
}

static void open_inner_event(const output_item *item, const char *subject, const char *change, buffer *out) {
    open_event(item->owner, subject, change, out);
    put(out, ",'output_index':%zu,'item_id':", item->index);
    put_item_id(item, out);
    put(out, "%s", item->form->has_part ? ",'content_index':0" : "");
}

static void put_item_event(const output_item *item, bool is_done, buffer *out) {
    open_event(item->owner, "output_item", is_done ? ".done" : ".added", out);
    put(out, ",'output_index':%zu,'item':", item->index);
    put_item(item, is_done, out);
    put(out, "}\n\n");
}

static void put_part_event(const output_item *item, const char *change, buffer *out) {
    if (!item->form->has_part)
        return;
    open_inner_event(item, "content_part", change, out);
    put(out, ",'part':");
    put_part(item, out);
    put(out, "}\n\n");
}

/* Without a piece, it has the item's whole text. */
static void put_text_event(const output_item *item, const char *change, const char *member,
                           const sb_text *piece, buffer *out) {
    open_inner_event(item, item->form->events, change, out);
    put(out, ",'%s':", member);
    if (piece)
        put_text(out, piece->bytes, piece->length);
    else
        put_item_text(item, out);
    put(out, item->form == &message_form ? ",'logprobs':[]}\n\n" : "}\n\n");
}

static void open_item(turn *self, buffer *out) {
    const output_item item = item_at(self, self->block_count - 1);
    put_item_event(&item, false, out);
    put_part_event(&item, ".added", out);
}

static void grow_item(turn *self, sb_text piece, buffer *out) {
    const output_item item = item_at(self, self->block_count - 1);
    if (item.form != &custom_form)
        put_text_event(&item, ".delta", "delta", &piece, out);
}

/* A custom tool's input is known only once its arguments are whole. */
static void close_item(turn *self, buffer *out) {
    const output_item item = item_at(self, self->block_count - 1);
    if (item.form == &custom_form)
        put_text_event(&item, ".delta", "delta", NULL, out);
    put_text_event(&item, ".done", item.form->member, NULL, out);
    put_part_event(&item, ".done", out);
    put_item_event(&item, true, out);
}

void put_response_events(generation *job, choice *news, buffer *out) {
    static const block_writer writer = {open_item, grow_item, close_item};
    static const char *const openings[] = {"created", "in_progress"};
    response *self = (response *)job;
    for (size_t i = 0; !news->is_opened && i < SB_COUNT(openings); i++) {
        open_event(self, openings[i], "", out);
        put(out, ",'response':");
        put_response(self, NULL, out);
        put(out, "}\n\n");
    }
    turn_follow(&self->turn, &writer, out);
}

void put_response_ending(generation *job, buffer *out) {
    response *self = (response *)job;
    if (!job->request.streams) {
        turn_follow(&self->turn, NULL, out);
        put_finished(self, out);
        return;
    }
    open_event(self, status_of(self), "", out);
    put(out, ",'response':");
    put_finished(self, out);
    put(out, "}\n\n");
}

/* An event has its cause twice: where the protocol's description puts it, and where the SDKs look. */
void put_response_refusal(buffer *out, const exchange *call) {
    if (call->is_stream) {
        put(out,
            "event: error\ndata: "
            "{'type':'error','sequence_number':%zu,'code':'server_error','param':null,'message':",
            ((const response *)call->work)->event_count);
        put_string(out, call->error.message);
    }
    put(out, call->is_stream ? "," : "{");
    put_openai_error(out, call);
    put(out, call->is_stream ? "}\n\n" : "}");
}
