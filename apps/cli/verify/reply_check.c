/* Decodes a receipt's tokens as the server did, and compares the result with what the reply says. */
#include "cli/verify/reply.h"

#include "base/sizes.h"
#include "common/failure.h"

typedef struct check {
    const said *said;
    const samebits_tokenizer *tokenizer;
    const json_t *receipt, *decoding;
    samebits_error *error;
    buffer prompt, text, reasoning, arguments;
    sb_text name; /* of the call whose arguments are coming; its bytes are NULL if none is */
    size_t calls; /* of the reply, that have matched */
} check;

static sb_text text_in(const buffer *text) {
    return (sb_text){text->length ? text->bytes : "", text->length};
}

static int32_t id_at(const json_t *ids, size_t index) {
    const double id = json_number_value(json_array_get(ids, index));
    return id >= 0 && id <= INT32_MAX ? (int32_t)id : -1;
}

static bool are_ids(const json_t *ids, const int32_t *tokens, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (json_number_value(json_array_get(ids, i)) != tokens[i])
            return false;
    return json_array_size(ids) == count;
}

void spell_tokens(const samebits_tokenizer *tokenizer, const json_t *ids, buffer *out) {
    sb_utf8_repair repair = {0};
    buffer_add(out, "", 0);
    for (size_t i = 0; tokenizer && i < json_array_size(ids); i++) {
        sb_text piece = {0};
        piece.bytes = samebits_tokenizer_spelling(tokenizer, id_at(ids, i), &piece.length);
        buffer_add_utf8(out, &repair, piece);
    }
    buffer_end_utf8(out, &repair);
}

static bool differs(const check *self, const char *part) {
    return FAIL(self->error, MISMATCH, "the reply's %s is not what its receipt's tokens say", part);
}

static bool out_of_memory(const check *self) {
    return FAIL(self->error, MEMORY, "out of memory for a reply");
}

static bool compare(const check *self, const char *part, const buffer *claimed, const buffer *made) {
    size_t same = 0;
    while (same < SB_MIN(claimed->length, made->length) && claimed->bytes[same] == made->bytes[same])
        same++;
    if (made->failed)
        return out_of_memory(self);
    return sb_text_same(text_in(claimed), text_in(made)) ||
           FAIL(self->error, MISMATCH,
                "the reply's %s is not what its receipt's tokens say, from byte %zu on", part, same);
}

/* ---- Tool calls ---- */

/* The model calls a tool in a namespace by both names. */
static bool has_name(const struct said_call *call, sb_text name) {
    const sb_text space = text_of_json(call->space);
    if (space.bytes) {
        if (!sb_text_starts_with(name, space) ||
            !sb_text_starts_with(sb_text_slice(name, space.length, name.length), sb_text_of("__")))
            return false;
        name = sb_text_slice(name, space.length + strlen("__"), name.length);
    }
    return sb_text_same(text_of_json(call->name), name);
}

/* Arguments that were cut short spell no object, and a protocol that needs one gives an empty one. */
static bool has_arguments(const struct said_call *call, sb_text text, const json_t *parsed) {
    const json_t *input = json_object_get(parsed, "input");
    if (json_is_string(call->arguments))
        return sb_text_same(text_of_json(call->arguments),
                            call->is_custom && json_is_string(input) ? text_of_json(input) : text);
    return json_is_object(parsed) ? json_equal(call->arguments, parsed)
                                  : json_is_object(call->arguments) && !json_object_size(call->arguments);
}

static bool close_call(check *self) {
    const said *claimed = self->said;
    const sb_text arguments = text_in(&self->arguments);
    json_t *parsed = NULL;
    if (!self->name.bytes)
        return true;
    if (self->arguments.failed ||
        value_of_json(arguments.bytes, arguments.length, &parsed, NULL) == SAMEBITS_ERROR_MEMORY)
        return out_of_memory(self);
    bool matches = true;
    if (!json_is_object(parsed) && claimed->spills_calls) {
        buffer_add(&self->text, arguments.bytes, arguments.length);
    } else if (self->calls < claimed->call_count) {
        const struct said_call *call = &claimed->calls[self->calls++];
        matches = has_name(call, self->name) && has_arguments(call, arguments, parsed);
    } else {
        matches = claimed->is_cut && !json_is_object(parsed);
    }
    json_decref(parsed);
    self->name.bytes = NULL;
    self->arguments.length = 0;
    return matches || differs(self, "tool call");
}

/* ---- The whole ---- */

static bool encodes_to_prompt(const check *self, sb_text text, uint32_t flags) {
    int32_t *tokens = NULL;
    size_t count = 0;
    const bool matches =
        !samebits_tokenizer_encode(self->tokenizer, text.bytes, text.length, flags, &tokens, &count, NULL) &&
        are_ids(json_object_get(self->receipt, "prompt"), tokens, count);
    samebits_free(tokens);
    return matches;
}

/* A prompt that came as a text is echoed as it was, and one of ids is spelled out. */
static bool take_echo(check *self) {
    const double bytes = json_number_value(json_object_get(self->decoding, "echo_bytes"));
    if (bytes == 0)
        return true;
    if (!self->said->may_echo || bytes < 0 || bytes > (double)self->said->text.length)
        return differs(self, "echo of the prompt");
    const sb_text echo = {self->said->text.bytes, (size_t)bytes};
    buffer_add(&self->text, echo.bytes, echo.length);
    return sb_text_same(echo, text_in(&self->prompt)) || encodes_to_prompt(self, echo, 0) ||
           encodes_to_prompt(self, echo, SAMEBITS_ENCODE_NO_SPECIAL) || differs(self, "echo of the prompt");
}

static bool take_events(check *self, const samebits_reply *reply) {
    for (size_t i = 0; i < reply->event_count; i++) {
        const samebits_reply_event *event = &reply->events[i];
        if (event->kind != SAMEBITS_REPLY_ARGUMENTS && !close_call(self))
            return false;
        if (event->kind == SAMEBITS_REPLY_CALL)
            self->name = (sb_text){event->text, event->length};
        else if (event->kind != SAMEBITS_REPLY_STOP)
            buffer_add(event->kind == SAMEBITS_REPLY_TEXT        ? &self->text
                       : event->kind == SAMEBITS_REPLY_REASONING ? &self->reasoning
                                                                 : &self->arguments,
                       event->text, event->length);
    }
    return close_call(self) && (self->calls == self->said->call_count || differs(self, "tool call"));
}

/* Only where there is no stop token to say so may a grammar end the output. */
static bool check_output(check *self, samebits_reply_decoder *decoder, const int32_t *tokens, size_t count) {
    const said *claimed = self->said;
    const json_t *stops = json_object_get(json_object_get(self->receipt, "sampling"), "stop_tokens");
    const bool may_end = !json_array_size(stops) && json_is_object(json_object_get(self->receipt, "grammar"));
    bool has_stop = false;
    for (size_t i = 0; count && i < json_array_size(stops); i++)
        has_stop |= id_at(stops, i) == tokens[count - 1];
    const samebits_output output = {sizeof output, tokens, count,
                                    .finish = has_stop          ? SAMEBITS_FINISH_STOP
                                              : claimed->is_cut ? SAMEBITS_FINISH_LENGTH
                                                                : SAMEBITS_FINISH_GRAMMAR};
    samebits_reply reply = {.size = sizeof reply};
    if (samebits_reply_decode(decoder, &output, &reply, self->error) || !take_echo(self) ||
        !take_events(self, &reply) || !compare(self, "text", &claimed->text, &self->text) ||
        !compare(self, "reasoning", &claimed->reasoning, &self->reasoning))
        return false;
    if (claimed->token_ids && !are_ids(claimed->token_ids, tokens, count))
        return differs(self, "list of tokens");
    const bool has_ended = has_stop || reply.stopped;
    return (reply.token_count == count && (claimed->is_cut ? !has_ended : has_ended || may_end)) ||
           differs(self, "reason to finish");
}

bool said_check(const said *self, const samebits_tokenizer *tokenizer, samebits_error *error) {
    check work = {self, tokenizer, json_object_get(self->holder, "receipt"),
                  json_object_get(self->holder, "decoding"), .error = error};
    const json_t *output = json_object_get(work.receipt, "output"),
                 *tools = json_object_get(work.decoding, "tools");
    const sb_text stop = text_of_json(json_object_get(work.decoding, "stop"));
    const char *form = json_string_value(json_object_get(work.decoding, "form"));
    const double least = json_number_value(json_object_get(work.receipt, "min_new_tokens"));
    const size_t count = json_array_size(output);
    int32_t *tokens = sb_allocate(count, sizeof *tokens, NULL);
    for (size_t i = 0; tokens && i < count; i++)
        tokens[i] = id_at(output, i);
    spell_tokens(tokenizer, json_object_get(work.receipt, "prompt"), &work.prompt);
    const samebits_reply_options options = {.size = sizeof options,
                                            .stops = &stop.bytes,
                                            .stop_lengths = &stop.length,
                                            .stop_count = stop.bytes != NULL,
                                            .keep_stop = sb_json_flag(work.decoding, "keep_stop"),
                                            .prompt = form ? work.prompt.bytes : NULL,
                                            .form = form,
                                            .tools = json_of_value(tools, JSON_COMPACT),
                                            .one_call = sb_json_flag(work.decoding, "one_call"),
                                            .min_tokens =
                                                least > 0 && least <= UINT32_MAX ? (size_t)least : 0};
    samebits_reply_decoder *decoder = NULL;
    const bool matches = !tokens || work.prompt.failed || (tools && !options.tools)
                             ? out_of_memory(&work)
                             : !samebits_reply_decoder_create(tokenizer, &options, &decoder, error) &&
                                   check_output(&work, decoder, tokens, count);
    /* Without it, an honest reply with a stop string, a call or an echo looks forged. */
    if (!matches && !work.decoding && error->status == SAMEBITS_ERROR_MISMATCH)
        sb_error_prefix(error, "this lacks \"decoding\", as the replies of release 0.1.0 do, so verify its "
                               "\"receipt\" alone, with --text");
    samebits_reply_decoder_free(decoder);
    free((void *)options.tools);
    free(tokens);
    buffer *const buffers[] = {&work.prompt, &work.text, &work.reasoning, &work.arguments};
    for (size_t i = 0; i < SB_COUNT(buffers); i++)
        buffer_free(buffers[i]);
    return matches;
}
