/* Gives a run's tokens to its reply decoder one at a time, so that no report depends on how they were
 * batched. */
#include "base/json_scanner.h"
#include "base/utf8.h"
#include "server/jobs/generation.h"

/* Makes an event of the text from `start` on. */
static void add_event(choice *self, samebits_reply_kind kind, size_t start) {
    const size_t length = self->text.length - start;
    if (self->event_count && self->events[self->event_count - 1].kind == kind)
        self->events[self->event_count - 1].length += length;
    else if (sb_reserve(&self->events, &self->event_capacity, self->event_count + 1, sizeof *self->events,
                        NULL))
        self->events[self->event_count++] = (choice_event){kind, start, length};
    else
        self->text.failed = true;
    self->known.calls += kind == SAMEBITS_REPLY_CALL;
}

/* A prompt that came as a text is given back as it was, without the token or the space that the tokenizer put
 * first. */
static void echo_prompt(const served_model *model, choice *self) {
    const prompt *given = self->prompt;
    sb_utf8_repair repair = {0};
    for (; self->echoed < given->count; self->echoed++) {
        if (self->starts)
            self->starts[self->echoed] = self->text.length;
        buffer_add_utf8(&self->text, &repair, spelling_of(model, given->tokens[self->echoed]));
    }
    buffer_end_utf8(&self->text, &repair);
    if (given->text.bytes) {
        const size_t added = self->text.length - SB_MIN(self->text.length, given->text.length);
        for (size_t i = 0; self->starts && i < self->echoed; i++)
            self->starts[i] -= SB_MIN(self->starts[i], added);
        self->text.length = 0;
        buffer_add(&self->text, given->text.bytes, given->text.length);
    }
    self->echo_bytes = self->text.length;
    if (self->starts)
        self->starts[self->known.scores = self->echoed] = self->echo_bytes;
    if (self->echo_bytes)
        add_event(self, SAMEBITS_REPLY_TEXT, 0);
}

/* While tokens may follow, those are scored whose text is final. After a stop, those that begin before it
 * are. A plain prompt also lists the token that ended it, which lm-evaluation-harness counts on. */
static void advance_scores(choice *self, const samebits_reply *reply, const samebits_output *taken,
                           bool is_chat) {
    const size_t count = self->echoed + reply->token_count, final = self->echo_bytes + reply->length;
    size_t *scored = &self->known.scores;
    self->starts[count] = self->echo_bytes + reply->decoded_length;
    if (reply->stopped)
        while (*scored < count && self->starts[*scored] < final)
            ++*scored;
    else if (taken->finish)
        *scored = count - (is_chat ? taken->token_count : 0);
    else
        while (*scored < count && !reply->inside_character && self->starts[*scored + 1] <= final)
            ++*scored;
}

/* A call that was to meet a schema is left out if it is unfinished, unless a stream has shown its start. */
static void drop_cut_call(choice *self) {
    if (self->event_count < 2 || self->events[self->event_count - 1].kind != SAMEBITS_REPLY_ARGUMENTS)
        return;
    const choice_event *last = &self->events[self->event_count - 1];
    sb_json_scanner scanner = {0};
    for (size_t i = 0; i < last->length; i++)
        sb_json_scan(&scanner, self->text.bytes[last->start + i]);
    if (scanner.depth) {
        self->event_count -= 2;
        self->known.calls--;
    }
}

bool choice_advance(generation *owner, choice *self) {
    const samebits_finish finish = self->seen.finish;
    const size_t left = self->seen.token_count - self->known.tokens;
    if (self->finish || self->text.failed || (!left && !finish))
        return false;
    if (owner->request.echoes && !self->echoed)
        echo_prompt(owner->job.work.model, self);
    const bool is_ending = left == (finish == SAMEBITS_FINISH_STOP);
    const samebits_output taken = {sizeof taken, self->run->tokens + self->known.tokens, is_ending ? left : 1,
                                   .finish = is_ending ? finish : SAMEBITS_UNFINISHED};
    samebits_reply reply = {.size = sizeof reply};
    self->text.failed |= samebits_reply_decode(self->decoder, &taken, &reply, NULL) != SAMEBITS_OK;
    self->known.tokens = reply.token_count;
    for (size_t i = 0; i < reply.event_count; i++) {
        if (reply.events[i].kind == SAMEBITS_REPLY_STOP) {
            self->stop = (sb_text){reply.events[i].text, reply.events[i].length};
            break;
        }
        if (reply.events[i].kind == SAMEBITS_REPLY_REASONING)
            self->reasoning_tokens = reply.token_count;
        const size_t start = self->text.length;
        buffer_add(&self->text, reply.events[i].text, reply.events[i].length);
        add_event(self, reply.events[i].kind, start);
    }
    if (self->starts)
        advance_scores(self, &reply, &taken, owner->request.messages != NULL);
    if (is_ending || reply.stopped) {
        const bool is_cut_short =
            !reply.stopped && (finish == SAMEBITS_FINISH_LENGTH || finish == SAMEBITS_FINISH_CONTEXT);
        self->finish = is_cut_short ? CHOICE_CUT_SHORT : self->known.calls ? CHOICE_CALLED : CHOICE_ENDED;
        if (is_cut_short && owner->grammar && !owner->request.streams && !self->text.failed)
            drop_cut_call(self);
        text_run_cut(&owner->job, self->run, reply.token_count);
    }
    return !self->text.failed;
}

void choice_put_decoding(const choice *self, buffer *out) {
    const samebits_reply_options *options = self->decoding;
    put(out, "{'form':");
    put_string(out, options->form);
    if (options->tools) {
        put(out, ",'one_call':%s,'tools':", options->one_call ? "true" : "false");
        buffer_add(out, options->tools, strlen(options->tools));
    }
    if (self->stop.length) {
        put(out, ",'keep_stop':%s,'stop':", options->keep_stop ? "true" : "false");
        put_text(out, self->stop.bytes, self->stop.length);
    }
    if (self->echo_bytes)
        put(out, ",'echo_bytes':%zu", self->echo_bytes);
    put(out, "}");
}

size_t choice_offset(choice *self, size_t place) {
    for (; self->counted_bytes < self->starts[place]; self->counted_bytes++)
        self->counted_characters += !sb_utf8_is_continuation(self->text.bytes[self->counted_bytes]);
    return self->counted_characters;
}
