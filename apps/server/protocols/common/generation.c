/* Runs a generation for an exchange, and turns its failures into refusals. */
#include "server/protocols/common/generation.h"

#include "base/os/clock.h"

void *generation_create(exchange *call, size_t size, size_t prompt_count) {
    if (!read_integer(call, "time", 1, LATEST_TIME, &call->time))
        return NULL;
    generation *self = job_create(call, KIND_TEXT, size, generation_release);
    if (!self || !succeeded(call, NULL, generation_open(self, prompt_count, &call->error)))
        return NULL;
    self->id = call->id ? call->id : self->id;
    self->request.key = call->key;
    self->request.time = call->time;
    return self;
}

static bool take_step(exchange *call, const char *const *fields,
                      sb_status (*step)(generation *, sb_error *)) {
    generation *self = (generation *)call->work;
    const sb_status status = step(self, &call->error);
    if (status == SAMEBITS_ERROR_ARGUMENT && self->fault == FAULT_LENGTH)
        call->code = "context_length_exceeded";
    const char *own = self->fault == FAULT_SCHEMA ? self->request.constraint_field : NULL;
    return succeeded(call, own ? own : fields[self->fault], status);
}

bool generation_accept(exchange *call, const char *const fields[FAULT_COUNT]) {
    return fit_effort(call, &((generation *)call->work)->request) &&
           take_step(call, fields, generation_prepare);
}

static bool produce(exchange *call) {
    buffer *out = &call->reply;
    for (bool ended; !generation_follow((generation *)call->work, out);) {
        if (out->length || out->failed || is_overdue(call))
            return true;
        if (!job_wait(call, &ended))
            return false;
    }
    call->produce = NULL;
    return true;
}

bool generation_start(exchange *call, const char *const fields[FAULT_COUNT]) {
    if (!take_step(call, fields, generation_plan) || !job_submit(call))
        return false;
    if (!((generation *)call->work)->request.streams)
        return produce(call);
    call->produce = produce;
    return true;
}

bool generation_answer(exchange *call, const char *const fields[FAULT_COUNT]) {
    return generation_accept(call, fields) && generation_start(call, fields);
}

choice_times times_of(const exchange *call, const choice *timed) {
    const double now = sb_seconds(), first = timed->seen.token_count ? timed->seen.first_token : now;
    return (choice_times){first - call->started, now - first};
}

bool put_events(buffer *out, const char *name, const choice *news, samebits_reply_kind kind) {
    size_t count = 0;
    for (size_t i = 0; i < news->event_count; i++) {
        if (news->events[i].kind != kind)
            continue;
        if (!count++) {
            put_comma(out);
            put(out, "'%s':'", name);
        }
        put_escaped(out, news->text.bytes + news->events[i].start, news->events[i].length);
    }
    buffer_add(out, "\"", count > 0);
    return count > 0;
}

bool are_arguments_whole(sb_text arguments, buffer *out) {
    json_t *value = NULL;
    out->failed |= value_of_json(arguments.bytes, arguments.length, &value, NULL) == SAMEBITS_ERROR_MEMORY;
    const bool is_object = json_is_object(value);
    json_decref(value);
    return is_object;
}

/* A line break would end a stream's event. */
void put_receipt(buffer *out, const choice *closed) {
    put(out, ",'receipt':");
    for (const char *at = closed->run->receipt; *at; at++)
        buffer_add(out, at, *at != '\n');
    put(out, ",'decoding':");
    choice_put_decoding(closed, out);
}
