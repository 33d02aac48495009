/* Writes a generation as a message, whole or as a stream of events. */
#include "server/protocols/anthropic/anthropic.h"

#include <inttypes.h>

/* Clients send back only thinking that is signed. Nothing checks the signature. */
#define SIGNATURE "samebits"

/* Leaves the event's object open. */
static void open_event(buffer *out, const char *type) {
    put(out, "event: %s\ndata: {'type':'%s'", type, type);
}

/* Arguments that were cut short spell no object, and the protocol allows nothing else. */
static void put_input(buffer *out, sb_text arguments) {
    if (are_arguments_whole(arguments, out))
        buffer_add(out, arguments.bytes, arguments.length);
    else
        put(out, "{}");
}

/* A stream's block has no text yet. */
static void put_block(const turn *self, const block *part, buffer *out) {
    const sb_text text = block_text(self, part);
    if (part->kind == SAMEBITS_REPLY_CALL) {
        const sb_text name = block_name(self, part);
        put(out, "{'type':'tool_use','id':'toolu_%016" PRIx64 "','name':", part->call_id);
        put_text(out, name.bytes, name.length);
        put(out, ",'input':");
        put_input(out, text);
    } else {
        if (part->kind == SAMEBITS_REPLY_REASONING)
            put(out, "{'type':'thinking','signature':'%s','thinking':", text.length ? SIGNATURE : "");
        else
            put(out, "{'type':'text','text':");
        put_text(out, text.bytes, text.length);
    }
    put(out, "}");
}

static void open_block(turn *self, buffer *out) {
    open_event(out, "content_block_start");
    put(out, ",'index':%zu,'content_block':", self->block_count - 1);
    put_block(self, &self->blocks[self->block_count - 1], out);
    put(out, "}\n\n");
}

static void put_delta(const turn *self, const char *type, const char *member, sb_text piece, buffer *out) {
    open_event(out, "content_block_delta");
    put(out, ",'index':%zu,'delta':{'type':'%s_delta','%s':", self->block_count - 1, type, member);
    put_text(out, piece.bytes, piece.length);
    put(out, "}}\n\n");
}

static void grow_block(turn *self, sb_text piece, buffer *out) {
    const samebits_reply_kind kind = self->blocks[self->block_count - 1].kind;
    const char *type = kind == SAMEBITS_REPLY_REASONING ? "thinking" : "text";
    if (kind == SAMEBITS_REPLY_CALL)
        put_delta(self, "input_json", "partial_json", piece, out);
    else
        put_delta(self, type, type, piece, out);
}

static void close_block(turn *self, buffer *out) {
    if (self->blocks[self->block_count - 1].kind == SAMEBITS_REPLY_REASONING)
        put_delta(self, "signature", "signature", sb_text_of(SIGNATURE), out);
    open_event(out, "content_block_stop");
    put(out, ",'index':%zu}\n\n", self->block_count - 1);
}

/* The prompt's tokens are the sum of the first three. */
static void put_usage(const generation *job, buffer *out) {
    const generation_usage usage = generation_count(job);
    put(out,
        ",'usage':{'input_tokens':%zu,'cache_read_input_tokens':%zu,'cache_creation_input_tokens':0,"
        "'output_tokens':%zu,'output_tokens_details':{'thinking_tokens':%zu}}",
        usage.prompt_tokens - usage.cached_tokens, usage.cached_tokens, usage.generated_tokens,
        job->choices->reasoning_tokens);
}

static void put_stop(const choice *closed, buffer *out) {
    const bool is_stopped = closed->finish == CHOICE_ENDED && closed->stop.length;
    put(out, "'stop_reason':'%s','stop_sequence':",
        is_stopped                                       ? "stop_sequence"
        : closed->finish == CHOICE_ENDED                 ? "end_turn"
        : closed->finish == CHOICE_CALLED                ? "tool_use"
        : closed->seen.finish == SAMEBITS_FINISH_CONTEXT ? "model_context_window_exceeded"
                                                         : "max_tokens");
    if (is_stopped)
        put_text(out, closed->stop.bytes, closed->stop.length);
    else
        put(out, "null");
}

/* Leaves the object open. */
static void open_message(const turn *self, buffer *out) {
    put(out, "{'id':'msg_%016" PRIx64 "','type':'message','role':'assistant','model':", self->job.id);
    put_string(out, reply_model_name(self->call));
    put(out, ",'content':[");
    for (size_t i = 0; i < self->block_count; i++) {
        put_comma(out);
        put_block(self, &self->blocks[i], out);
    }
    put(out, "]");
    put_usage(&self->job, out);
}

void put_message_events(generation *job, choice *news, buffer *out) {
    static const block_writer writer = {open_block, grow_block, close_block};
    turn *self = (turn *)job;
    if (!news->is_opened) {
        open_event(out, "message_start");
        put(out, ",'message':");
        open_message(self, out);
        put(out, ",'stop_reason':null,'stop_sequence':null}}\n\n");
    }
    turn_follow(self, &writer, out);
}

void put_message_ending(generation *job, buffer *out) {
    turn *self = (turn *)job;
    if (!job->request.streams) {
        turn_follow(self, NULL, out);
        open_message(self, out);
        put_extensions(out, self);
        put(out, ",");
        put_stop(job->choices, out);
        put(out, "}");
        return;
    }
    open_event(out, "message_delta");
    put_usage(job, out);
    put_extensions(out, self);
    put(out, ",'delta':{");
    put_stop(job->choices, out);
    put(out, "}}\n\n");
    open_event(out, "message_stop");
    put(out, "}\n\n");
}
