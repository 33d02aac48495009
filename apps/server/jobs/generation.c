/* Plans a generation's runs, and follows them to their end. */
#include "server/jobs/generation.h"

#include <float.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>

#define MOST_SCORES ((size_t)1 << 22)
#define LISTED_TOKEN_BYTES 32 /* about what one takes while a receipt is written */
#define STREAM_PIECE_BYTES 16384

samebits_request default_sampling(const served_model *model) {
    const samebits_sampling *defaults = &model->sampling;
    const request_defaults *flags = &model->owner->settings->defaults;
    return (samebits_request){.size = sizeof(samebits_request),
                              .max_new_tokens = flags->has_limit ? flags->most_tokens : SIZE_MAX,
                              .seed = flags->seed,
                              .temperature = defaults->temperature,
                              .top_k = defaults->top_k,
                              .top_p = defaults->top_p,
                              .min_p = defaults->min_p,
                              .repeat_penalty = defaults->repeat_penalty,
                              .repeat_window = defaults->repeat_window,
                              .presence_penalty = defaults->presence_penalty,
                              .frequency_penalty = defaults->frequency_penalty,
                              .cache_salt = ""};
}

sb_status generation_open(generation *self, size_t prompt_count, sb_error *error) {
    prompt *prompts = sb_allocate(prompt_count, sizeof *prompts, error);
    if (!prompts)
        return SAMEBITS_ERROR_MEMORY;
    self->request =
        (generation_request){prompts,
                             prompt_count,
                             .choices_each = 1,
                             .answer.size = sizeof self->request.answer,
                             .sampling = default_sampling(self->job.work.model),
                             .ignores_end = self->job.work.model->owner->settings->defaults.ignores_end};
    if (getentropy(&self->id, sizeof self->id) != 0)
        self->id = (uint64_t)clock();
    return SAMEBITS_OK;
}

void generation_release(job *work) {
    generation *self = (generation *)work;
    const generation_request *request = &self->request;
    for (size_t i = 0; i < self->job.count; i++) {
        free(self->job.runs[i].tokens);
        free(self->job.runs[i].scores);
        samebits_free(self->job.runs[i].receipt);
        samebits_reply_decoder_free(self->choices[i].decoder);
        free(self->choices[i].events);
        free(self->choices[i].starts);
        buffer_free(&self->choices[i].text);
    }
    for (size_t i = 0; i < request->prompt_count; i++)
        (request->prompts[i].text.bytes ? samebits_free : free)(request->prompts[i].tokens);
    free(request->prompts);
    free((void *)request->sampling.biases);
    free((void *)request->sampling.allowed_tokens);
    free((void *)request->sampling.stop_tokens);
    free((void *)request->answer.choices);
    json_decref(request->parsed_schema);
    free(self->stop_tokens);
    free((void *)self->reply.tools);
    free((void *)self->reply.schema);
    samebits_free(self->chat.text);
    bitmaps_release(&self->pictures);
    samebits_grammar_free(self->grammar);
    free(self->choices);
    free(self->job.runs);
}

/* ---- The plan ---- */

/* A hit shows in the usage and in the time, so no salt may reach the cache of another API key. */
static const char *salt_with_key(generation *self) {
    const generation_request *request = &self->request;
    sb_sha256 state = sb_sha256_start();
    sb_sha256_add(&state, &request->key, sizeof request->key);
    sb_sha256_add(&state, request->sampling.cache_salt, strlen(request->sampling.cache_salt));
    self->cache_salt = sb_digest_in_hex(sb_sha256_finish(&state));
    return self->cache_salt.hex;
}

/* Gives what all runs have in common. To the library, a zero means "off" or the default. */
static samebits_request common_request(generation *self) {
    samebits_request request = self->request.sampling;
    request.top_p = SB_MAX(request.top_p, FLT_MIN);
    request.repeat_penalty = request.repeat_window ? request.repeat_penalty : 1;
    request.score_prompt = request.score_output && self->request.echoes;
    request.grammar = self->grammar;
    request.images = self->pictures.items;
    request.image_count = self->pictures.count;
    request.image_token = self->chat.image_token;
    request.cache_salt = salt_with_key(self);
    return request;
}

static sb_status add_end_tokens(generation *self, samebits_request *request, sb_error *error) {
    const samebits_tokenizer *tokenizer = self->job.work.model->tokenizer;
    size_t count = 0;
    const int32_t *ends =
        tokenizer && !self->request.ignores_end ? samebits_tokenizer_end_tokens(tokenizer, &count) : NULL;
    int32_t *all = self->stop_tokens = sb_allocate(count + request->stop_count, sizeof *all, error);
    SB_TRY_MEMORY(all);
    for (size_t i = 0; i < count + request->stop_count; i++)
        all[i] = i < count ? ends[i] : request->stop_tokens[i - count];
    request->stop_tokens = all;
    request->stop_count += count;
    return SAMEBITS_OK;
}

/* The same request gets the same ids for its tool calls, and each turn of a conversation gets others. */
static uint64_t hash_of(const samebits_request *request) {
    uint64_t hash = request->seed;
    for (size_t i = 0; i < request->token_count; i++)
        hash = (hash ^ (hash >> 29) ^ (uint32_t)request->tokens[i]) * 0x9e3779b97f4a7c15U + 1;
    return hash;
}

static sb_status check_prompt(generation *self, const prompt *given, sb_error *error) {
    const served_model *model = self->job.work.model;
    self->fault = given->count ? FAULT_LENGTH : FAULT_PROMPT;
    if (!given->count)
        return SB_FAIL(error, ARGUMENT, "has no tokens; give at least one");
    if (given->count <= model->context)
        return SAMEBITS_OK;
    return SB_FAIL(error, ARGUMENT,
                   "has %zu tokens but the context holds %u; shorten it, or raise the server's -c%s",
                   given->count, model->context,
                   model->context >= model->info.most_context ? " and give it a --rope-scale" : "");
}

/* `scores` adds up those of all the choices. */
static sb_status plan_choice(generation *self, size_t index, samebits_request request, size_t *scores,
                             sb_error *error) {
    const served_model *model = self->job.work.model;
    const prompt *given = &self->request.prompts[index / self->request.choices_each];
    request.tokens = given->tokens;
    request.token_count = given->count;
    request.seed += index % self->request.choices_each;
    text_run *run = &self->job.runs[index];
    run->request = request;
    choice *made = &self->choices[index];
    *made = (choice){index, given, run, .call_id = self->reply.tools ? hash_of(&request) : 0,
                     .decoding = &self->reply};
    self->fault = FAULT_STOPS;
    SB_TRY(samebits_reply_decoder_create(model->tokenizer, &self->reply, &made->decoder, error));

    const size_t most = SB_MIN(request.max_new_tokens, model->context - given->count);
    /* Most replies end long before the context does, so this memory is left untouched. */
    SB_TRY_MEMORY(sb_reserve(&run->tokens, &(size_t){0}, most + 1, sizeof *run->tokens, error));
    if (!request.score_output)
        return SAMEBITS_OK;
    const size_t scored = most + (request.score_prompt ? given->count : 0),
                 width = 1 + (size_t)request.alternatives;
    self->fault = FAULT_SCORES;
    *scores += scored * width;
    if (*scores > MOST_SCORES)
        return SB_FAIL(error, ARGUMENT, "a reply may hold %zu of them; lower max_tokens, n or their number",
                       MOST_SCORES);
    run->scores = sb_allocate(scored * width, sizeof *run->scores, error);
    made->starts = sb_allocate(scored + 1, sizeof *made->starts, error);
    return run->scores && made->starts ? SAMEBITS_OK : SAMEBITS_ERROR_MEMORY;
}

static size_t length_of(const char *text) {
    return text ? strlen(text) : 0;
}

/* Each choice's receipt repeats these parts of the request, and the device's thread writes it. */
static sb_status check_receipts(generation *self, size_t count, sb_error *error) {
    const samebits_request *sampling = &self->request.sampling;
    const samebits_grammar_options *answer = &self->request.answer;
    if (!sampling->receipt || count < 2)
        return SAMEBITS_OK;
    size_t bytes = length_of(answer->gbnf) + length_of(answer->regex) + length_of(self->reply.schema) +
                   length_of(self->reply.tools) +
                   (sampling->allowed_count + sampling->bias_count) * LISTED_TOKEN_BYTES;
    for (size_t i = 0; i < answer->choice_count; i++)
        bytes += strlen(answer->choices[i]) + strlen("\"\" | ");
    const size_t most = self->job.work.model->owner->settings->body_bytes;
    if (bytes <= most / count)
        return SAMEBITS_OK;
    self->fault = FAULT_RECEIPTS;
    return SB_FAIL(
        error, ARGUMENT,
        "%zu receipts would repeat over %zu MiB of the grammar, tools and lists of tokens; ask for "
        "fewer choices, or see --max-body",
        count, most >> 20);
}

sb_status generation_plan(generation *self, sb_error *error) {
    const generation_request *request = &self->request;
    for (size_t i = 0; i < request->prompt_count; i++)
        SB_TRY(check_prompt(self, &request->prompts[i], error));
    const size_t count = request->prompt_count * request->choices_each;
    SB_TRY(check_receipts(self, count, error));
    self->job.runs = sb_allocate(count, sizeof *self->job.runs, error);
    self->choices = sb_allocate(count, sizeof *self->choices, error);
    if (!self->job.runs || !self->choices)
        return SAMEBITS_ERROR_MEMORY;
    self->job.count = count;
    self->job.is_eager = request->streams || request->stop_count || self->reply.one_call;
    samebits_request common = common_request(self);
    SB_TRY(add_end_tokens(self, &common, error));
    for (size_t i = 0, scores = 0; i < count; i++)
        SB_TRY(plan_choice(self, i, common, &scores, error));
    return SAMEBITS_OK;
}

/* ---- The reply ---- */

static void report(generation *self, choice *news, buffer *out) {
    self->put_news(self, news, out);
    news->event_count = 0;
    news->told = news->known;
    news->is_opened = true;
}

/* A stream reports each token by itself, however late it is read. */
static void follow_choice(generation *self, choice *followed, buffer *out) {
    const generation_request *request = &self->request;
    const choice_counts *told = &followed->told, *known = &followed->known;
    while (out->length < STREAM_PIECE_BYTES && choice_advance(self, followed))
        if (request->streams && (followed->event_count || told->scores < known->scores ||
                                 (request->lists_tokens && told->tokens < known->tokens)))
            report(self, followed, out);
    out->failed |= followed->text.failed;
    if (out->failed || followed->is_closed || !followed->finish ||
        (request->sampling.receipt && !followed->seen.is_released))
        return;
    followed->is_closed = true;
    self->closed_count++;
    if (request->streams)
        report(self, followed, out);
}

/* False if the job has failed, which its connection learns by waiting for it. */
static bool look_at_runs(generation *self) {
    job *work = &self->job.work;
    pthread_mutex_lock(&work->model->owner->lock);
    const bool is_healthy = !work->error.status;
    for (size_t i = 0; is_healthy && i < self->job.started; i++)
        self->choices[i].seen = self->job.runs[i].progress;
    work->has_news = false;
    pthread_mutex_unlock(&work->model->owner->lock);
    return is_healthy;
}

bool generation_follow(generation *self, buffer *out) {
    if (look_at_runs(self))
        for (size_t i = 0; i < self->job.count; i++)
            follow_choice(self, &self->choices[i], out);
    if (self->closed_count < self->job.count)
        return false;
    self->put_ending(self, out);
    return true;
}

generation_usage generation_count(const generation *self) {
    generation_usage usage = {0};
    for (size_t i = 0; i < self->job.count; i++) {
        const choice *counted = &self->choices[i];
        usage.generated_tokens += counted->known.tokens;
        if (i % self->request.choices_each == 0) {
            usage.prompt_tokens += counted->prompt->count;
            usage.cached_tokens += self->job.work.model->owner->is_batch ? 0 : counted->seen.cached;
        }
    }
    return usage;
}
