/* The server's flags, and the finding of its models. */
#include "cli/commands/serve.h"

#include "base/sizes.h"
#include "cli/api_keys.h"
#include "cli/commands.h"
#include "cli/engine.h"
#include "cli/foreign/foreign.h"
#include "cli/generation.h"
#include "cli/text_file.h"
#include "common/failure.h"
#include "common/json.h"
#include "server/server.h"

#include <stdlib.h>
#include <string.h>

#define MOST_MODELS (MOST_LIST_ITEMS + 2)

/* clang-format off */
static const cli_flag flags[] = {
    {"-m, --model", "MODEL", FIELD(TEXTS, models),
     .help = "a file, a folder or hf:OWNER/NAME[:QUANT], of any kind of model; repeat it for more"},
    {"--diffusion-model", "FILE", FIELD(TEXT, transformer), .help = "with the next two, one more image model"},
    {"--llm", "MODEL", FIELD(TEXT, text_encoder), .help = "its text encoder"},
    {"--vae", "FILE", FIELD(TEXT, vae), .help = "its decoder"},
    {"--shape", "NAME", FIELD(TEXT, shape), .help = "one more model, of seeded random weights as in `bench`"},
    {"--type", "TYPE", FIELD(TEXT, type), .help = "its weights", .preset = "q4_k_m"},
    {"--host", "HOST", FIELD(TEXT, server.host), .help = "the address to listen at", .preset = "127.0.0.1"},
    {"--port", "N", FIELD(INTEGER, server.port), .help = "0 takes a free one", RANGE("8080", 0, 65535)},
    {"--api-key", "KEY", FIELD(TEXTS, keys), .help = "requests need one of these keys, between commas; LLAMA_API_KEY adds more"},
    {"--api-key-file", "FILE", FIELD(TEXTS, key_files), .help = "more keys, one a line; also LLAMA_ARG_API_KEY_FILE"},
    {"--no-ui, --no-webui", NULL, FIELD(SWITCH, server.no_page), .help = "serve no chat page"},
    {"--allow-origin", "ORIGIN", FIELD(TEXTS, origins), .help = "let this web page call, or with * any; repeatable"},
    SERVICE_FLAGS,
    {"--ffmpeg", "PROGRAM", FIELD(TEXT, ffmpeg), .help = "decodes M4A, WebM and the like; none runs no program", .preset = "ffmpeg"},

    {"--queue", "N", FIELD(INTEGER, server.queue),
     .help = "most requests for one model beyond -np; the next gets 429", RANGE("256", 0, 1000000)},
    {"--store-size", "MIB", FIELD(INTEGER, store_mebibytes),
     .help = "memory for each API key's stored responses; 0 stores none", RANGE("64", 0, 1048576)},
    {"--max-connections", "N", FIELD(INTEGER, server.connections), .help = "more are closed at once", RANGE("1024", 1, 1000000)},
    {"--timeout", "SECONDS", FIELD(INTEGER, server.idle_seconds),
     .help = "closes a connection whose client neither sends nor reads", RANGE("60", 1, 86400)},
    {"--sse-ping-interval", "SECONDS", FIELD(INTEGER, server.ping_seconds),
     .help = "a stream that is quiet for so long gets a comment; 0 sends none", RANGE("30", -1, 86400)},
    {"--drain", "SECONDS", FIELD(INTEGER, server.drain_seconds),
     .help = "the time that requests get to finish after SIGTERM", RANGE("30", 0, 86400)},
    {0},
};
/* clang-format on */

/* What the settings point to. Each text is for free(). */
typedef struct resources {
    const cli_options *options;
    model_source sources[MOST_MODELS];
    char *texts[3 * MOST_MODELS + 7];
    size_t text_count;
} resources;

static size_t count_models(const serve_flags *own) {
    return own->models.count + (own->transformer != NULL) + (own->shape != NULL);
}

static bool is_shape(const serve_flags *own, size_t index) {
    return own->shape && index + 1 == count_models(own);
}

/* A model's name is its alias, its name on the hub, or the last part of its path. */
static sb_text name_of(const serve_flags *own, size_t index) {
    if (index < own->aliases.count)
        return sb_text_of(own->aliases.items[index]);
    const char *name = index < own->models.count ? own->models.items[index]
                       : is_shape(own, index)    ? own->shape
                                                 : own->transformer;
    return sb_starts_with(name, "hf:") ? sb_text_of(name + strlen("hf:")) : last_part(sb_text_of(name));
}

static bool check_names(const serve_flags *own, samebits_error *error) {
    if (own->aliases.count > count_models(own))
        return FAIL(error, ARGUMENT, "give at most one --alias for each model");
    for (size_t i = 0; i < count_models(own); i++) {
        const sb_text name = name_of(own, i);
        for (size_t j = 0; j < i; j++)
            if (sb_text_same(name, name_of(own, j)))
                return FAIL(error, ARGUMENT, "two models are named '%.*s'; give each an --alias",
                            (int)name.length, name.bytes);
    }
    return true;
}

bool service_check(const cli_options *options, samebits_error *error) {
    const serve_flags *own = options->own;
    if (!own->transformer != !own->text_encoder || !own->transformer != !own->vae)
        return FAIL(error, ARGUMENT, "give all of --diffusion-model, --llm and --vae");
    if (!count_models(own))
        return FAIL(error, ARGUMENT, "name a model with -m");
    if (!generation_check(options, error))
        return false;
    const char *text = own->server.template_variables ? own->server.template_variables : "{}";
    json_t *variables;
    if (value_of_json(text, strlen(text), &variables, error) == SAMEBITS_ERROR_MEMORY)
        return false;
    const bool is_object = json_is_object(variables);
    json_decref(variables);
    return is_object ? check_names(own, error)
                     : FAIL(error, ARGUMENT, "--chat-template-kwargs takes a JSON object");
}

static bool find_path(resources *held, const char *model, const char **path, samebits_error *error) {
    char **text = &held->texts[held->text_count++];
    const bool found = resolve_model(model, held->options->hub_flags, text, error);
    *path = *text;
    return found;
}

static bool find_with_mmproj(resources *held, const char *model, model_source *source,
                             samebits_error *error) {
    char **path = &held->texts[held->text_count++], **mmproj = &held->texts[held->text_count++];
    const bool found = resolve_with_mmproj(model, held->options->hub_flags, path,
                                           takes_hub_mmproj(held->options) ? mmproj : NULL, error);
    source->path = *path;
    source->mmproj = *mmproj;
    return found;
}

static bool find_model(resources *held, const serve_flags *own, size_t index, samebits_error *error) {
    model_source *source = &held->sources[index];
    const sb_text name = name_of(own, index);
    char **copy = &held->texts[held->text_count++];
    if (!(source->name = *copy = sb_copy_text(name.bytes, name.length, error)))
        return false;
    if (index < own->models.count)
        return find_with_mmproj(held, own->models.items[index], source, error);
    if (is_shape(own, index)) {
        source->shape = own->shape;
        source->type = own->type;
        return true;
    }
    return find_path(held, own->transformer, &source->transformer, error) &&
           find_path(held, own->text_encoder, &source->text_encoder, error) &&
           find_path(held, own->vae, &source->vae, error);
}

/* It gives NULL after a failure. */
static char *read_file(resources *held, const char *path, samebits_error *error) {
    char **text = &held->texts[held->text_count++];
    size_t length = 0;
    if (!read_text_file(path, text, &length, error))
        return NULL;
    if (strspn(*text, " \t\r\n") < length)
        return *text;
    sb_error_set(error, SAMEBITS_ERROR_FILE, "%s is empty; name a text file", path);
    return NULL;
}

static bool read_defaults(resources *held, request_defaults *defaults, samebits_error *error) {
    const cli_options *options = held->options;
    *defaults = (request_defaults){.sampling = options->sampling,
                                   .has_seed = options->seed.given,
                                   .has_limit = options->new_tokens >= 0,
                                   .ignores_end = options->ignore_eos,
                                   .seed = options->seed.given ? options->seed.value : 0,
                                   .most_tokens = (size_t)SB_MAX(options->new_tokens, 0),
                                   .stops = options->stops.items,
                                   .stop_count = options->stops.count,
                                   .schema = options->schema,
                                   .gbnf = options->gbnf};
    defaults->sampling.stated = options->given;
    return (!options->schema_file || (defaults->schema = read_file(held, options->schema_file, error))) &&
           (!options->gbnf_file || (defaults->gbnf = read_file(held, options->gbnf_file, error)));
}

static bool open_chosen_device(const void *context, samebits_device **device, samebits_error *error) {
    const cli_options *options = context;
    return open_device(options, options->device, device, error);
}

bool service_run(cli_engine *engine, service_use *use) {
    const cli_options *options = engine->options;
    samebits_error *error = engine->error;
    const serve_flags *own = options->own;
    resources held = {.options = options};
    server_settings settings = own->server;
    settings.models = held.sources;
    settings.model_count = count_models(own);
    settings.open_device = open_chosen_device;
    settings.device_context = options;
    settings.text_options = options->loading;
    settings.loras = (lora_settings){engine->loras.items, engine->loras.names, engine->loras.count,
                                     options->loras_wait, options->named_loras.count > 0};
    settings.embedder = options->embedder;
    settings.embeds_with_text_models = own->embeds && options->embedder.pooling;
    settings.chat_template = options->template_text;
    settings.batch_rows = options->batch_rows;
    settings.draft_tokens = draft_tokens_of(options);
    settings.origins = own->origins.items;
    settings.origin_count = own->origins.count;
    settings.ignored_fields = own->ignored_fields.items;
    settings.ignored_field_count = own->ignored_fields.count;
    settings.body_bytes = (size_t)own->body_mebibytes << 20;
    settings.store_bytes = (size_t)own->store_mebibytes << 20;
    bool healthy =
        read_defaults(&held, &settings.defaults, error) &&
        (!options->draft_model || find_path(&held, options->draft_model, &settings.draft_path, error)) &&
        (!own->template_file || (settings.chat_template = read_file(&held, own->template_file, error)));
    for (size_t i = 0; healthy && i < settings.model_count; i++)
        healthy = find_model(&held, own, i, error);
    if (healthy && options->loading.mmproj) {
        char **path = &held.texts[held.text_count++];
        healthy = resolve_model(options->loading.mmproj, options->hub_flags, path, error);
        settings.text_options.mmproj = *path;
    }
    healthy = healthy && use(engine, &settings);
    for (size_t i = 0; i < held.text_count; i++)
        free(held.texts[i]);
    return healthy;
}

static bool check(const cli_options *options, samebits_error *error) {
    const serve_flags *own = options->own;
    return service_check(options, error) && api_keys_check(&own->keys, error);
}

static bool run_server(cli_engine *engine, const server_settings *settings) {
    return server_run(settings, engine->error);
}

static bool serve(cli_engine *engine) {
    serve_flags *own = engine->options->own;
    api_keys keys = {0};
    bool healthy = api_keys_read(&own->keys, &own->key_files, &keys, engine->error);
    own->server.keys = (const char *const *)keys.items;
    own->server.key_count = keys.count;
    own->server.ffmpeg = program_or_none(own->ffmpeg);
    healthy = healthy && service_run(engine, run_server);
    api_keys_free(&keys);
    return healthy;
}

const cli_command serve_command = {.name = "serve",
                                   .bit = WITH_DEVICE | WITH_MODEL_OPTIONS | WITH_REQUEST_DEFAULTS,
                                   .run = serve,
                                   .synopsis = "-m MODEL [-m MODEL ...]",
                                   .summary = "Answer OpenAI's API over HTTP",
                                   .own_flags = flags,
                                   .own_bytes = sizeof(serve_flags),
                                   .check = check};
