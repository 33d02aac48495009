/* Writes a generation as a completion or a chat completion, whole or as a stream. */
#include "server/protocols/openai/openai.h"

#include <inttypes.h>

static void put_event(buffer *out, const choice *news, size_t index) {
    put_text(out, news->text.bytes + news->events[index].start, news->events[index].length);
}

/* A delta may start with more arguments of a call that an earlier one opened. */
static void put_calls(buffer *out, const choice *news, bool is_delta) {
    size_t calls = news->told.calls, written = 0;
    for (size_t i = 0; i < news->event_count; i++) {
        const bool opens = news->events[i].kind == SAMEBITS_REPLY_CALL;
        if (!opens && news->events[i].kind != SAMEBITS_REPLY_ARGUMENTS)
            continue;
        calls += opens;
        put_comma(out);
        put(out, written++ ? "{" : "'tool_calls':[{");
        if (is_delta)
            put(out, "'index':%zu,", calls - 1);
        if (opens) {
            put(out, "'id':'call_%016" PRIx64 "','type':'function','function':{'name':",
                news->call_id + calls - 1);
            put_event(out, news, i++);
        }
        put(out, opens ? ",'arguments':" : "'function':{'arguments':");
        put_event(out, news, i);
        put(out, "}}");
    }
    buffer_add(out, "]", written > 0);
}

static void put_message(const generation *self, const choice *news, buffer *out) {
    const bool streams = self->request.streams;
    put(out, ",'%s':{%s", streams ? "delta" : "message", news->is_opened ? "" : "'role':'assistant'");
    put_events(out, "reasoning_content", news, SAMEBITS_REPLY_REASONING);
    /* A client that adds up the deltas must end with a text, as the reply without a stream has. */
    if (!put_events(out, "content", news, SAMEBITS_REPLY_TEXT) && !news->is_opened &&
        !(streams && self->reply.tools))
        put(out, news->known.calls ? ",'content':null" : ",'content':''");
    put_calls(out, news, streams);
    put(out, streams ? "}" : ",'refusal':null}");
}

static void put_choice(const generation *self, choice *news, buffer *out) {
    static const char *const reasons[] = {
        [CHOICE_ENDED] = "stop", [CHOICE_CALLED] = "tool_calls", [CHOICE_CUT_SHORT] = "length"};
    put_comma(out);
    put(out, "{'index':%zu", news->index);
    if (self->request.messages)
        put_message(self, news, out);
    else if (!put_events(out, "text", news, SAMEBITS_REPLY_TEXT))
        put(out, ",'text':''");
    put(out, ",'logprobs':");
    put_scores(self, news, out);
    if (self->request.lists_tokens) {
        put(out, ",'token_ids':");
        put_tokens(out, news->run->tokens + news->told.tokens, news->known.tokens - news->told.tokens);
    }
    put(out, ",'finish_reason':");
    put_string(out, news->is_closed ? reasons[news->finish] : NULL);
    if (news->is_closed && self->request.sampling.receipt && self->job.count > 1)
        put_receipt(out, news);
    put(out, "}");
}

static void put_opening(const generation *self, buffer *out) {
    const exchange *call = ((const completion *)self)->call;
    const bool is_chat = self->request.messages != NULL, streams = self->request.streams;
    const char *object = !is_chat ? "text_completion" : streams ? "chat.completion.chunk" : "chat.completion";
    put(out, "%s{'id':'%scmpl-%016" PRIx64 "','object':'%s','created':%" PRId64 ",'model':",
        streams ? "data: " : "", is_chat ? "chat" : "", self->id, object, call->arrived);
    put_string(out, reply_model_name(call));
    put_warning(out, call);
    put(out, ",'system_fingerprint':'%s','seed':%" PRId64 ",'choices':[", call->fingerprint.text,
        (int64_t)self->request.sampling.seed);
}

/* With several choices, each has its own receipt instead. */
static void put_only_receipt(const generation *self, buffer *out) {
    if (self->request.sampling.receipt && self->job.count == 1)
        put_receipt(out, self->choices);
}

void put_chunk(generation *self, choice *news, buffer *out) {
    put_opening(self, out);
    put_choice(self, news, out);
    put(out, "]");
    if (news->is_closed)
        put_only_receipt(self, out);
    put(out, "%s}\n\n", ((completion *)self)->streams_usage ? ",'usage':null" : "");
}

void put_completion(generation *self, buffer *out) {
    const bool streams = self->request.streams;
    const generation_usage usage = generation_count(self);
    if (!streams || ((completion *)self)->streams_usage) {
        put_opening(self, out);
        for (size_t i = 0; !streams && i < self->job.count; i++)
            put_choice(self, &self->choices[i], out);
        put(out,
            "],'usage':{'prompt_tokens':%zu,'completion_tokens':%zu,'total_tokens':%zu,"
            "'prompt_tokens_details':{'cached_tokens':%zu}}",
            usage.prompt_tokens, usage.generated_tokens, usage.prompt_tokens + usage.generated_tokens,
            usage.cached_tokens);
        if (!streams)
            put_only_receipt(self, out);
        put(out, streams ? "}\n\n" : "}");
    }
    if (streams)
        put(out, "data: [DONE]\n\n");
}
