/* Writes a generation as Ollama's lines. A reply without a stream is one line that has it all. */
#include "server/protocols/ollama/ollama.h"

#include <inttypes.h>

/* What a line has of the reply. `calls` is the inside of a list. */
typedef struct line_parts {
    buffer text, thinking, calls;
} line_parts;

/* Arguments that were cut short make no object, so they stay text. */
static void close_call(ollama_job *self, const choice *news, line_parts *parts) {
    buffer *out = &parts->calls, *arguments = &self->arguments;
    out->failed |= self->name.failed || arguments->failed;
    if (!self->name.bytes)
        return;
    if (are_arguments_whole((sb_text){arguments->bytes, arguments->length}, out)) {
        put_comma(out);
        put(out,
            "{'id':'call_%016" PRIx64 "','function':{'index':%zu,'name':", news->call_id + self->calls - 1,
            self->calls - 1);
        put_text(out, self->name.bytes, self->name.length);
        put(out, ",'arguments':");
        for (size_t i = 0; i < arguments->length; i++)
            buffer_add(out, arguments->bytes + i, !strchr("\r\n", arguments->bytes[i]));
        put(out, "}}");
    } else {
        buffer_add(&parts->text, arguments->bytes, arguments->length);
    }
    buffer_free(&self->name);
    buffer_free(arguments);
}

static void gather(ollama_job *self, const choice *news, line_parts *parts) {
    for (size_t i = 0; i < news->event_count; i++) {
        const choice_event event = news->events[i];
        if (event.kind != SAMEBITS_REPLY_ARGUMENTS)
            close_call(self, news, parts);
        self->calls += event.kind == SAMEBITS_REPLY_CALL;
        buffer *part = event.kind == SAMEBITS_REPLY_TEXT        ? &parts->text
                       : event.kind == SAMEBITS_REPLY_REASONING ? &parts->thinking
                       : event.kind == SAMEBITS_REPLY_CALL      ? &self->name
                                                                : &self->arguments;
        buffer_add(part, news->text.bytes + event.start, event.length);
    }
    if (news->is_closed)
        close_call(self, news, parts);
}

static void put_opening(const ollama_job *self, const line_parts *parts, buffer *out) {
    put(out, "{'model':");
    put_string(out, reply_model_name(self->call));
    put(out, ",'created_at':");
    put_date(out, self->call->arrived);
    put(out, self->is_chat ? ",'message':{'role':'assistant','content':" : ",'response':");
    put_text(out, parts->text.bytes, parts->text.length);
    if (parts->thinking.length) {
        put(out, ",'thinking':");
        put_text(out, parts->thinking.bytes, parts->thinking.length);
    }
    if (parts->calls.length) {
        put(out, ",'tool_calls':[");
        buffer_add(out, parts->calls.bytes, parts->calls.length);
        put(out, "]");
    }
    buffer_add(out, "}", self->is_chat);
}

static void put_context(buffer *out, const choice *closed) {
    put(out, ",'context':[");
    for (size_t i = 0, count = closed->prompt->count; i < count + closed->known.tokens; i++)
        put(out, "%s%d", i ? "," : "",
            i < count ? closed->prompt->tokens[i] : closed->run->tokens[i - count]);
    put(out, "]");
}

static void put_closing(const ollama_job *self, const choice *closed, buffer *out) {
    const choice_times times = times_of(self->call, closed);
    put(out, ",'done':true,'done_reason':'%s'", closed->finish == CHOICE_CUT_SHORT ? "length" : "stop");
    if (self->gives_context)
        put_context(out, closed);
    put(out, ",'prompt_eval_count':%zu,'prompt_eval_cached_count':%zu,'eval_count':%zu",
        closed->prompt->count, closed->seen.cached, closed->known.tokens);
    put_duration(out, "total", times.prompt + times.output);
    put_duration(out, "load", 0);
    put_duration(out, "prompt_eval", times.prompt);
    put_duration(out, "eval", times.output);
    put(out, ",'seed':%" PRId64, (int64_t)self->job.request.sampling.seed);
    put_fingerprint(out, self->call);
    if (self->job.request.sampling.receipt)
        put_receipt(out, closed);
    put(out, "}\n");
}

/* Many clients read no text or call from a stream's last line, so that gets a line of its own. */
void put_ollama_line(generation *job, choice *news, buffer *out) {
    ollama_job *self = (ollama_job *)job;
    const bool streams = job->request.streams, has_scores = news->told.scores < news->known.scores;
    line_parts parts = {0};
    gather(self, news, &parts);
    if (!streams || parts.text.length || parts.thinking.length || parts.calls.length || has_scores) {
        put_opening(self, &parts, out);
        if (has_scores) {
            put(out, ",'logprobs':");
            put_scored_tokens(out, job, news, false);
        }
        if (streams)
            put(out, ",'done':false}\n");
    }
    out->failed |= parts.text.failed || parts.thinking.failed || parts.calls.failed;
    buffer_free(&parts.text);
    buffer_free(&parts.thinking);
    buffer_free(&parts.calls);
}

void put_ollama_ending(generation *job, buffer *out) {
    ollama_job *self = (ollama_job *)job;
    if (job->request.streams)
        put_opening(self, &(line_parts){0}, out);
    else
        put_ollama_line(job, job->choices, out);
    put_closing(self, job->choices, out);
}

void put_ollama_loaded(const ollama_job *self, buffer *out) {
    put_opening(self, &(line_parts){0}, out);
    put(out, ",'done':true,'done_reason':'load'}\n");
}
