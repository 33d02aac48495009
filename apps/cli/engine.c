#include "cli/engine.h"

#include "base/os/clock.h"
#include "base/sizes.h"
#include "cli/foreign/foreign.h"
#include "common/failure.h"
#include "common/progress.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

static bool show_download(void *context, const char *file, uint64_t done, uint64_t total) {
    progress_bar *bar = context;
    bar->label = file;
    if (file)
        progress_update(bar, done, total);
    else
        progress_finish(bar);
    return !interruption_pending();
}

static void show_notice(void *bar, const char *line) {
    progress_finish(bar);
    fprintf(stderr, "%s\n", line);
}

/* Messages call a cached model what the user did, and its commit's other files hf:OWNER/NAME/FILE. */
static bool name_cached(const char *model, const char *path, samebits_error *error) {
    if (!sb_starts_with(model, "hf:"))
        return true;
    const char *commit = strstr(strstr(path, "/models--"), "/snapshots/") + strlen("/snapshots/");
    const char *file = commit + strcspn(commit, "/");
    const size_t stem = sb_ends_with(model, file) ? strlen(model) - strlen(file)
                                                  : strlen("hf:") + strcspn(model + strlen("hf:"), ":");
    return name_path((sb_text){path, (size_t)(file - path)}, (sb_text){model, stem}, error) &&
           name_path(sb_text_of(path), sb_text_of(model), error);
}

bool resolve_with_mmproj(const char *model, uint64_t flags, char **path, char **mmproj,
                         samebits_error *error) {
    progress_bar bar = {0};
    const samebits_hub_options options = {.size = sizeof options,
                                          .flags = flags,
                                          .progress = show_download,
                                          .notice = show_notice,
                                          .context = &bar};
    const bool found = check_model_name(model, error) &&
                       !samebits_hub_resolve_with_mmproj(model, &options, path, mmproj, error);
    progress_finish(&bar);
    return found && name_cached(model, *path, error);
}

bool resolve_model(const char *model, uint64_t flags, char **path, samebits_error *error) {
    return resolve_with_mmproj(model, flags, path, NULL, error);
}

bool engine_open_file(cli_engine *engine) {
    const cli_options *options = engine->options;
    char *path = NULL, **mmproj = options->images.count && takes_hub_mmproj(options) ? &engine->mmproj : NULL;
    const bool found =
        options->shape
            ? !samebits_file_synthesize(options->shape, options->type, 1, &engine->file, engine->error)
            : resolve_with_mmproj(options->model, options->hub_flags, &path, mmproj, engine->error);
    engine->started = sb_seconds();
    const bool opened =
        found && (engine->file || (!samebits_file_open(path, &engine->file, engine->error) &&
                                   check_model_kind(options->command, engine->file, path, engine->error)));
    free(path);
    return opened;
}

void engine_close(cli_engine *engine) {
    samebits_session_free(engine->session);
    samebits_embedder_free(engine->embedder);
    samebits_diffuser_close(engine->diffuser);
    samebits_model_free(engine->draft_model);
    samebits_file_close(engine->draft_file);
    samebits_model_free(engine->model);
    samebits_device_close(engine->device);
    (engine->options->token_ids ? free : samebits_free)(engine->prompt);
    bitmaps_free(&engine->images);
    free(engine->mmproj);
    loras_free(&engine->loras);
    samebits_grammar_free(engine->grammar);
    samebits_tokenizer_close(engine->tokenizer);
    samebits_file_close(engine->file);
}

bool engine_open_tokenizer(cli_engine *engine) {
    return engine->tokenizer || !samebits_tokenizer_open(engine->file, &engine->tokenizer, engine->error);
}

/* NULL where the environment names none. */
static const char *find_cache_folder(char *path, size_t capacity) {
    const char *named = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    const bool is_named = named && *named;
    if (!is_named && (!home || !*home))
        return NULL;
    const int length =
        snprintf(path, capacity, "%s/%ssamebits", is_named ? named : home, is_named ? "" : ".cache/");
    return (size_t)length < capacity ? path : NULL;
}

static void show_placement(void *context, const char *line) {
    (void)context;
    fprintf(stderr, "samebits: %s\n", line);
}

bool open_device(const cli_options *options, const char *name, samebits_device **device,
                 samebits_error *error) {
    char path[PATH_MAX];
    const samebits_device_options wanted = {.size = sizeof wanted,
                                            .name = name,
                                            .isa = options->isa,
                                            .threads = options->threads > 0 ? (uint32_t)options->threads : 0,
                                            .cache_folder = find_cache_folder(path, sizeof path),
                                            .split = options->split,
                                            .memory = options->device_memory,
                                            .gpu_layers = options->gpu_layers,
                                            .cpu_moe_layers =
                                                options->cpu_moe ? UINT32_MAX : options->cpu_moe_layers,
                                            .stream_rows = options->stream_rows,
                                            .expert_cache = options->expert_cache,
                                            .notice = show_placement};
    if (samebits_device_open(&wanted, device, error))
        return false;
    if (samebits_device_warning(*device))
        fprintf(stderr, "samebits: warning: %s\n", samebits_device_warning(*device));
    return true;
}

bool engine_open_device(cli_engine *engine) {
    return open_device(engine->options, engine->options->device, &engine->device, engine->error);
}

bool engine_load_model(cli_engine *engine) {
    samebits_model_options loading = engine->options->loading;
    char *mmproj = NULL;
    const bool found =
        !loading.mmproj || resolve_model(loading.mmproj, engine->options->hub_flags, &mmproj, engine->error);
    loading.mmproj = mmproj ? mmproj : engine->mmproj;
    loading.loras = engine->loras.items;
    loading.lora_count = engine->loras.count;
    const bool loaded =
        found && engine_open_device(engine) &&
        !samebits_model_load_with(engine->file, engine->device, &loading, &engine->model, engine->error);
    free(mmproj);
    if (!loaded)
        return false;
    engine->info.size = sizeof engine->info;
    samebits_model_get_info(engine->model, &engine->info);
    return true;
}

uint32_t engine_context_for(const cli_engine *engine, size_t wanted) {
    if (engine->options->context)
        return engine->options->context;
    return (uint32_t)SB_MIN(wanted, engine->info.trained_context);
}

bool engine_could_hold(const cli_engine *engine, size_t tokens) {
    return tokens <= engine->info.most_context;
}

static void print_trace(void *context, const samebits_trace_record *record) {
    (void)context;
    fprintf(stderr, "step %" PRIu64 " op %u.%u %-9s %-24s %ux%u hash %016" PRIx64 " largest %.9g\n",
            record->step, record->index, record->result, record->op, record->label, record->rows,
            record->width, record->hash, record->largest);
}

uint32_t draft_tokens_of(const cli_options *options) {
    return options->draft ? (uint32_t)SB_MAX(options->draft, 0) : SAMEBITS_NO_DRAFTS;
}

static bool load_draft_model(cli_engine *engine) {
    const samebits_model_options options = {.size = sizeof options, .ignore_sampling = true};
    char *path = NULL;
    const bool loaded =
        resolve_model(engine->options->draft_model, engine->options->hub_flags, &path, engine->error) &&
        !samebits_file_open(path, &engine->draft_file, engine->error) &&
        check_model_kind("run", engine->draft_file, path, engine->error) &&
        !samebits_model_load_with(engine->draft_file, engine->device, &options, &engine->draft_model,
                                  engine->error);
    free(path);
    return loaded;
}

bool engine_open_session(cli_engine *engine, samebits_session_options options) {
    if (engine->options->draft_model && !engine->draft_model && !load_draft_model(engine))
        return false;
    samebits_session_free(engine->session);
    engine->context = options.context;
    options.size = sizeof options;
    options.batch_rows = engine->options->batch_rows;
    options.draft_tokens = draft_tokens_of(engine->options);
    options.draft_model = engine->draft_model;
    options.trace = engine->options->dump ? print_trace : NULL;
    return !samebits_session_create(engine->model, &options, &engine->session, engine->error);
}

bool engine_open_embedder(cli_engine *engine, uint32_t max_tokens) {
    samebits_embedder_options wanted = engine->options->embedder;
    wanted.size = sizeof wanted;
    wanted.max_tokens = max_tokens ? max_tokens : wanted.max_tokens;
    wanted.batch_rows = engine->options->batch_rows;
    if (samebits_embedder_create(engine->model, &wanted, &engine->embedder, engine->error))
        return false;
    engine->embedder_info.size = sizeof engine->embedder_info;
    samebits_embedder_get_info(engine->embedder, &engine->embedder_info);
    return true;
}

/* A path that holds no model at all is left for the library to describe. */
static bool check_folder(const char *path, samebits_error *error) {
    samebits_file *file = NULL;
    samebits_error ignored;
    const bool fits = !path || samebits_is_pipeline(path) || samebits_file_open(path, &file, &ignored) ||
                      check_model_kind("image", file, path, error);
    samebits_file_close(file);
    return fits;
}

bool engine_open_diffuser(cli_engine *engine, samebits_diffuser_options wanted) {
    const uint64_t left_out = (wanted.transformer ? SAMEBITS_HUB_NO_TRANSFORMER : 0) |
                              (wanted.text_encoder ? SAMEBITS_HUB_NO_TEXT_ENCODER : 0) |
                              (wanted.vae ? SAMEBITS_HUB_NO_VAE : 0);
    const char **const names[] = {&wanted.folder, &wanted.transformer, &wanted.text_encoder, &wanted.vae};
    char *paths[SB_COUNT(names)] = {NULL};
    bool healthy = true;
    for (size_t i = 0; i < SB_COUNT(names) && healthy; i++) {
        healthy = !*names[i] || resolve_model(*names[i], i ? 0 : left_out | engine->options->hub_flags,
                                              &paths[i], engine->error);
        *names[i] = paths[i];
    }
    wanted.size = sizeof wanted;
    wanted.loras = engine->loras.items;
    wanted.lora_count = engine->loras.count;
    healthy = healthy && check_folder(wanted.folder, engine->error) &&
              !samebits_diffuser_open(engine->device, &wanted, &engine->diffuser, engine->error);
    for (size_t i = 0; i < SB_COUNT(names); i++)
        free(paths[i]);
    return healthy;
}

samebits_sequence *engine_submit(cli_engine *engine, samebits_request request) {
    samebits_sequence *sequence = NULL;
    request.size = sizeof request;
    samebits_session_submit(engine->session, &request, &sequence, engine->error);
    const bool could_hold = engine_could_hold(engine, request.token_count);
    if (request.token_count > engine->context && (could_hold || !engine->info.context_is_fixed)) {
        const samebits_error cause = *engine->error;
        sb_error_set(engine->error, cause.status, "%s, or %s", cause.message,
                     could_hold ? "raise -c" : "stretch the context with " STRETCHING_FLAGS);
    }
    return sequence;
}

static bool step(cli_engine *engine) {
    return interruption_check(engine->error) && !samebits_session_step(engine->session, engine->error);
}

bool engine_advance(cli_engine *engine, samebits_sequence *sequence, samebits_output *output) {
    *output = (samebits_output){.size = sizeof *output};
    return step(engine) && !samebits_sequence_read(sequence, output, engine->error);
}

bool engine_run_until_idle(cli_engine *engine) {
    while (samebits_session_busy(engine->session))
        if (!step(engine))
            return false;
    return true;
}

void engine_invent_tokens(const cli_engine *engine, uint64_t seed, int32_t *tokens, size_t count) {
    uint64_t state = seed;
    for (size_t i = 0; i < count; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        tokens[i] = (int32_t)((state >> 33) % engine->info.vocabulary);
    }
}

bool draw_seed(uint64_t *seed, samebits_error *error) {
    uint32_t drawn;
    if (getentropy(&drawn, sizeof drawn) != 0)
        return FAIL(error, DEVICE, "the system gave no random seed; choose one with -s");
    *seed = drawn;
    return true;
}
