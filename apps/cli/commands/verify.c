/* `verify` replays receipts, alone or in the server's replies or a batch's output. */
#include "cli/commands.h"
#include "cli/verify/records.h"
#include "cli/verify/reply.h"
#include "cli/verify/report.h"
#include "cli/verify/stream.h"
#include "common/failure.h"
#include "common/progress.h"

/* Receipts are replayed together once they are so many, or so large. */
#define GROUP_RECEIPTS 1024
#define GROUP_BYTES ((size_t)16 << 20)

typedef struct verify_settings {
    bool shows_text, as_json;
} verify_settings;

typedef struct verifier {
    cli_engine *engine;
    report report;
    record_reader reader;
    saved_stream stream;
    bool has_tried_tokenizer;
    progress_bar bar;
    uint64_t replayed_bytes; /* of the file, before this group */
    size_t count, held_bytes;
    finding findings[GROUP_RECEIPTS];
    const char *receipts[GROUP_RECEIPTS];
    samebits_error results[GROUP_RECEIPTS];
} verifier;

/* ---- Replaying ---- */

static bool show_progress(void *context, uint64_t done, uint64_t total) {
    verifier *self = context;
    const line_reader *file = &self->reader.lines;
    const uint64_t start = self->replayed_bytes;
    return progress_update(&self->bar, start + (file->bytes_read - start) * done / total, file->size);
}

static void forget_group(verifier *self) {
    for (size_t i = 0; i < self->count; i++) {
        json_decref(self->findings[i].custom_id);
        free(self->findings[i].receipt);
    }
    self->count = self->held_bytes = 0;
}

/* A false receipt is the cause of whatever else is wrong with its reply. */
static bool replay_group(verifier *self) {
    cli_engine *engine = self->engine;
    const samebits_verify_options options = {sizeof options,       engine->options->batch_rows,
                                             show_progress,        self,
                                             engine->images.items, engine->images.count};
    size_t count = 0;
    for (size_t i = 0; i < self->count; i++)
        if (self->findings[i].receipt)
            self->receipts[count++] = self->findings[i].receipt;
    if (count && !engine->model && !engine_load_model(engine))
        return false;
    /* A lone receipt may be long, and this way its progress is in tokens. */
    if (count == 1)
        self->results->status = samebits_receipt_verify(
            engine->model, *self->receipts, strlen(*self->receipts), &options, NULL, self->results);
    bool healthy = count < 2 || !samebits_receipt_verify_batch(engine->model, self->receipts, count, &options,
                                                               self->results, engine->error);
    self->replayed_bytes = self->reader.lines.bytes_read;
    progress_erase(&self->bar);
    const samebits_error *result = self->results;
    for (finding *found = self->findings; healthy && found < self->findings + self->count; found++) {
        if (found->receipt && result++->status)
            found->error = result[-1];
        healthy = report_finding(&self->report, found);
    }
    forget_group(self);
    return healthy;
}

/* ---- Reading ---- */

/* Gives NULL after a failure. */
static finding *add_finding(verifier *self, json_t *custom_id) {
    if ((self->count == GROUP_RECEIPTS || self->held_bytes > GROUP_BYTES) && !replay_group(self))
        return NULL;
    finding *added = &self->findings[self->count++];
    *added = (finding){self->reader.lines.path, self->reader.line, .custom_id = json_incref(custom_id)};
    return added;
}

static bool keep_receipt(verifier *self, finding *found, const json_t *receipt) {
    found->prompt_tokens = json_array_size(json_object_get(receipt, "prompt"));
    found->output_tokens = json_array_size(json_object_get(receipt, "output"));
    if (!(found->receipt = json_of_value(receipt, JSON_COMPACT)))
        return FAIL(self->engine->error, MEMORY, "out of memory for a receipt");
    self->held_bytes += strlen(found->receipt);
    return true;
}

/* As in the server, a model without a tokenizer has replies without text. */
static bool try_tokenizer(verifier *self) {
    const bool is_settled = self->has_tried_tokenizer || engine_open_tokenizer(self->engine) ||
                            self->engine->error->status != SAMEBITS_ERROR_MEMORY;
    self->has_tried_tokenizer = true;
    return is_settled;
}

static bool take_choice(verifier *self, const json_t *reply, size_t choice, json_t *custom_id) {
    finding *found = try_tokenizer(self) ? add_finding(self, custom_id) : NULL;
    if (!found)
        return false;
    found->choice = choice;
    found->choices = count_choices(reply);
    said claimed = {0};
    bool healthy = true;
    if (said_read(reply, choice, &claimed, &found->error)) {
        healthy = keep_receipt(self, found, json_object_get(claimed.holder, "receipt"));
        said_check(&claimed, self->engine->tokenizer, &found->error);
    }
    said_free(&claimed);
    return healthy;
}

static bool has_any(const json_t *value, const char *const *names) {
    while (*names && !json_object_get(value, *names))
        names++;
    return *names;
}

/* What is neither a batch's line nor a reply counts as a receipt, so that the library names what it lacks. */
static bool take_value(verifier *self, const json_t *value) {
    static const char *const of_receipts[] = {"version", "logits_hash", NULL};
    static const char *const without_text[] = {"error", "data", "results", NULL};
    static const char *const of_replies[] = {"choices", "output", "content", "message", "done", NULL};
    json_t *custom_id = has_any(value, of_replies) ? NULL : json_object_get(value, "custom_id");
    const json_t *reply = custom_id ? json_object_get(json_object_get(value, "response"), "body") : value;
    const size_t choices = has_any(reply, of_receipts) ? 0 : count_choices(reply);
    for (size_t i = 0; i < choices; i++)
        if (!take_choice(self, reply, i, custom_id))
            return false;
    if (choices)
        return true;
    if (!has_any(reply, of_receipts) &&
        (has_any(reply, without_text) || (!reply && json_is_object(json_object_get(value, "error"))))) {
        self->report.skipped++;
        return true;
    }
    finding *found = add_finding(self, custom_id);
    if (found && custom_id) {
        sb_error_set(&found->error, SAMEBITS_ERROR_ARGUMENT, "it has no reply; name the batch's output");
        return true;
    }
    return found && keep_receipt(self, found, value);
}

static bool take_problem(verifier *self, const samebits_error *problem) {
    finding *found = add_finding(self, NULL);
    if (found)
        found->error = *problem;
    return found;
}

static bool end_stream(verifier *self) {
    stream_join_texts(&self->stream);
    const saved_stream ended = self->stream;
    self->stream = (saved_stream){0};
    bool healthy = !ended.problem.status || take_problem(self, &ended.problem);
    for (size_t i = 0; healthy && !ended.problem.status && i < json_array_size(ended.replies); i++)
        healthy = take_value(self, json_array_get(ended.replies, i));
    json_decref(ended.replies);
    return healthy;
}

static bool take_piece_or_value(verifier *self, json_t *value) {
    if (!stream_takes(&self->stream, value, self->reader.is_event))
        return end_stream(self) && take_value(self, value);
    if (stream_is_over(&self->stream, value) && !end_stream(self))
        return false;
    stream_add(&self->stream, value);
    return !self->stream.is_complete || end_stream(self);
}

static bool take_record(verifier *self) {
    const char *text = self->reader.text.bytes;
    if (self->reader.is_event && strcmp(text + strspn(text, " "), "[DONE]") == 0)
        return end_stream(self);
    json_t *value = NULL;
    samebits_error problem;
    if (records_parse(&self->reader, &value, &problem))
        return take_problem(self, &problem);
    bool healthy = json_array_size(value) || take_piece_or_value(self, value);
    for (size_t i = 0; healthy && i < json_array_size(value); i++)
        healthy = take_piece_or_value(self, json_array_get(value, i));
    json_decref(value);
    return healthy;
}

static bool verify_file(verifier *self, const char *path) {
    samebits_error *error = self->engine->error;
    record_reader *reader = &self->reader;
    size_t records = 0;
    *reader = (record_reader){0};
    self->replayed_bytes = 0;
    bool healthy = lines_open(&reader->lines, path, error);
    for (; healthy && (healthy = records_next(reader, error)) && reader->text.length; records++)
        healthy = take_record(self);
    healthy = healthy && end_stream(self);
    records_close(reader);
    return healthy &&
           (records || FAIL(error, FILE, "%s is empty, which is not valid JSON", reader->lines.path));
}

static bool verify_files(cli_engine *engine) {
    const cli_options *options = engine->options;
    const verify_settings *settings = options->own;
    verifier *self = sb_allocate(1, sizeof *self, engine->error);
    if (!self)
        return false;
    self->engine = engine;
    self->report = (report){engine, settings->as_json, .shows_text = settings->shows_text};
    self->bar.label = "replaying";
    bool healthy = (!settings->shows_text || engine_open_tokenizer(engine)) &&
                   bitmaps_read(&engine->images, &options->images, engine->error);
    for (size_t i = 0; healthy && i < options->file_count; i++)
        healthy = verify_file(self, options->files[i]);
    self->report.is_lone = self->count == 1 && !self->report.count;
    healthy = report_end(&self->report, healthy && replay_group(self));
    json_decref(self->stream.replies);
    json_decref(self->stream.pieces);
    forget_group(self);
    free(self);
    return healthy;
}

static bool check_files(const cli_options *options, samebits_error *error) {
    return options->file_count ||
           FAIL(error, ARGUMENT, "name one receipt file or more, or - for standard input");
}

static const cli_flag flags[] = {
    {"--text", NULL, OWN_FIELD(SWITCH, verify_settings, shows_text),
     .help = "also print the prompt and the output"},
    {"--json", NULL, OWN_FIELD(SWITCH, verify_settings, as_json),
     .help = "print the results as one JSON object"},
    {0},
};

const cli_command verify_command = {.name = "verify",
                                    .bit = WITH_MODEL | WITH_DEVICE | WITH_FILES | WITH_PICTURES | WITH_LORAS,
                                    .run_on_model = verify_files,
                                    .synopsis = "-m MODEL FILE...",
                                    .summary = "Check receipts, saved replies or a batch's output",
                                    .own_flags = flags,
                                    .own_bytes = sizeof(verify_settings),
                                    .check = check_files};
