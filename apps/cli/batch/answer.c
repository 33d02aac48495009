/* Takes one input line through its route, as HTTP would a request. */
#include "cli/batch/batch.h"

#include "base/os/clock.h"
#include "server/http/fields.h"
#include "server/server.h"

#include <inttypes.h>
#include <math.h>

static const struct endpoint {
    const char *url;
    bool generates;
} endpoints[] = {{"/v1/chat/completions", true},
                 {"/v1/completions", true},
                 {"/v1/responses", true},
                 {"/v1/embeddings", false},
                 {"/v1/rerank", false}};

typedef struct request {
    batch *owner;
    exchange call;
    json_t *line;
    const json_t *custom_id;
    const struct endpoint *endpoint;
} request;

#define REJECT(call, name, ...) ((call)->code = (name), REFUSE(call, NULL, __VA_ARGS__))

static bool parse_line(request *self, sb_text text) {
    exchange *call = &self->call;
    const size_t most = self->owner->input.most_bytes;
    if (text.length > most)
        return REJECT(call, "request_too_large", "the line is over the limit of %zu MiB; see --max-body",
                      most >> 20);
    if (!sb_utf8_is_valid(text) || memchr(text.bytes, 0, text.length))
        return REJECT(call, "invalid_json_line", "the line is not UTF-8 text; save the file as UTF-8");
    call->code = "request_too_large";
    if (!check_json_size(call, NULL, text))
        return false;
    call->code = NULL;
    samebits_error problem;
    const samebits_status status = value_of_json(text.bytes, text.length, &self->line, &problem);
    if (status == SAMEBITS_ERROR_MEMORY)
        return OUT_OF_MEMORY(call);
    /* The parser's message starts with a line number of its own. */
    const char *cause = status ? strchr(problem.message, ':') : NULL;
    return json_is_object(self->line) ||
           REJECT(call, "invalid_json_line", "the line is not a JSON object%s", cause ? cause : "");
}

static bool read_envelope(request *self, uint64_t number) {
    exchange *call = &self->call;
    const json_t *id = json_object_get(self->line, "custom_id"),
                 *method = json_object_get(self->line, "method");
    if (!json_is_string(id))
        return REJECT(call, "invalid_custom_id", "custom_id must be a string");
    self->custom_id = id;
    const uint64_t earlier = ids_earlier_line(&self->owner->input.repeats, number);
    if (earlier)
        return REJECT(call, "duplicate_custom_id", "line %" PRIu64 " has this custom_id; give each its own",
                      earlier);
    if (method && !sb_text_equals(text_of_json(method), "POST"))
        return REJECT(call, "invalid_method", "method must be POST");
    char known[200] = "";
    for (size_t i = 0; i < SB_COUNT(endpoints); i++) {
        if (sb_json_says(self->line, "url", endpoints[i].url))
            self->endpoint = &endpoints[i];
        sb_list_append(known, sizeof known, endpoints[i].url);
    }
    if (!self->endpoint)
        return REJECT(call, "invalid_url", "url must be one of: %s", known);
    call->fields = json_object_get(self->line, "body");
    return json_is_object(call->fields) || REJECT(call, "invalid_body", "body must be a JSON object");
}

/* A seed that is not given comes from the custom_id, so it survives a resume, and moving the line too. */
static bool settle_generation(request *self) {
    exchange *call = &self->call;
    const batch_settings *settings = &self->owner->settings;
    if (sb_json_flag(call->fields, "stream"))
        return REFUSE(call, "stream", "a batch has no streams; leave it out");
    char start[24];
    sb_sha256 state = sb_sha256_start();
    sb_sha256_add(
        &state, start,
        (size_t)snprintf(start, sizeof start, "%" PRIu64 ":", call->owner->settings->defaults.seed));
    sb_sha256_add(&state, json_string_value(self->custom_id), json_string_length(self->custom_id));
    const sb_digest digest = sb_sha256_finish(&state);
    uint32_t seed;
    memcpy(&seed, digest.bytes, sizeof seed);
    const json_t *given = sb_json_member(call->fields, "seed");
    const bool lacks_seed = !given || json_number_value(given) == -1;
    return !((lacks_seed && json_object_set_new(call->fields, "seed", json_integer(seed))) ||
             (settings->receipts && json_object_set_new(call->fields, "receipt", json_true()))) ||
           OUT_OF_MEMORY(call);
}

static void take_route(request *self) {
    exchange *call = &self->call;
    const char *model;
    call->path = self->endpoint->url;
    call->route = find_route(server_routes, call->path);
    if (read_string(call, "model", &model) && (!self->endpoint->generates || settle_generation(self)))
        call->route->handle(call);
    if (call->status && !call->reply.failed) {
        call->reply.length = 0;
        call->route->protocol->put_refusal(&call->reply, call);
    }
    if (call->reply.failed)
        (void)OUT_OF_MEMORY(call);
}

/* OpenAI gives a refusal only as the response. It is an error here too, so that one test finds all failures.
 */
static void put_members(const request *self, buffer *out) {
    const exchange *call = &self->call;
    put(out, "'custom_id':");
    put_json(out, self->custom_id);
    if (call->route) {
        put(out, ",'response':{'status_code':%u,'request_id':'req_%016" PRIx64 "','body':",
            call->status ? call->status : 200, call->id);
        buffer_add(out, call->reply.bytes, call->reply.length);
    }
    put(out, call->route ? "}" : ",'response':null");
    if (!call->status) {
        put(out, NO_ERROR);
        return;
    }
    put(out, ",'error':{'code':");
    put_string(out, call->code ? call->code : call->status < 500 ? "invalid_request" : "server_error");
    put(out, ",'message':");
    put_string(out, call->error.message);
    put(out, "}}");
}

bool answer_request(batch *self, const batch_line *line, buffer *out, samebits_error *error) {
    /* There is no connection to look at, so it counts as seen open for ever. */
    request work = {self, .call = {.owner = &self->shared,
                                   .started = sb_seconds(),
                                   .checked = INFINITY,
                                   .arrived = self->time,
                                   .time = self->time}};
    exchange *call = &work.call;
    memcpy(&call->id, sb_sha256_of(line->text.bytes, line->text.length).bytes, sizeof call->id);
    if (parse_line(&work, (sb_text){line->text.bytes, line->text.length}) &&
        read_envelope(&work, line->number))
        take_route(&work);
    job_destroy(call);
    put_members(&work, out);
    json_decref(work.line);
    buffer_free(&call->asked);
    buffer_free(&call->reply);
    return (call->status != 503 && !out->failed) ||
           FAIL(error, MEMORY, "%s: line %" PRIu64 ": %s; the same command resumes, perhaps with a lower -np",
                self->input.name, line->number, out->failed ? "out of memory" : call->error.message);
}
