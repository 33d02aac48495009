/* What `serve` shares with `batch`: the flags that decide answers, and the settings that they give. */
#ifndef SB_CLI_SERVE_H
#define SB_CLI_SERVE_H

#include "cli/engine.h"
#include "server/jobs/settings.h"

/* A command's own settings start with this. */
typedef struct serve_flags {
    text_list models, aliases, keys, key_files, origins, ignored_fields;
    const char *transformer, *text_encoder, *vae, *shape, *type;
    const char *template_file, *ffmpeg;
    bool embeds;
    uint32_t body_mebibytes, store_mebibytes;
    server_settings server; /* those that are just as a flag gives them */
} serve_flags;

#define FIELD(type, name) OWN_FIELD(type, serve_flags, name)

/* clang-format off */
#define SERVICE_FLAGS \
    {"-a, --alias", "NAME", FIELD(TEXTS, aliases), .help = "the name of the first model; repeat it for the next"}, \
    {"--ignore-field", "NAME", FIELD(TEXTS, ignored_fields), \
     .help = "pass over this field of requests, which would be refused; repeatable"}, \
    {"-np, --parallel", "N", FIELD(INTEGER, server.sequences), \
     .help = "most sequences that run at once; 0 is 256 on a GPU, and else 32", RANGE("0", 0, 4096)}, \
    {"-c, --ctx-size", "N", FIELD(INTEGER, server.context), \
     .help = "most tokens in each sequence; 0 is the trained context", RANGE("0", 0, MOST_TOKENS)}, \
    {"--cache-tokens", "N", FIELD(INTEGER, server.cache_tokens), \
     .help = "the cache that they share; 0 lets it grow into the free memory", RANGE("0", 0, INT32_MAX)}, \
    {"--no-prefix-cache", NULL, FIELD(SWITCH, server.no_prefix_cache), .help = "share no cache between requests"}, \
    {"--truncate", NULL, FIELD(SWITCH, server.truncates), .help = "cut texts that pass an embedder's or a reranker's limit"}, \
    {"--embeddings, --embedding", NULL, FIELD(SWITCH, embeds), .help = "with --pooling, text models embed and do not generate"}, \
    {"--chat-template-file", "FILE", FIELD(TEXT, template_file), \
     .help = "a Jinja template to use instead of the models'"}, \
    {"--chat-template-kwargs", "JSON", FIELD(TEXT, server.template_variables), \
     .help = "variables for the template, unless a request sets them"}, \
    {"--time", "SECONDS", FIELD(INTEGER, server.time), \
     .help = "the time since 1970, for templates that print the date; 0 is now", RANGE("0", 0, LATEST_TIME)}, \
    {"--max-body", "MIB", FIELD(INTEGER, body_mebibytes), .help = "the largest request", RANGE("32", 1, 2047)}
/* clang-format on */

bool service_check(const cli_options *options, samebits_error *error);

/* Finds the models and reads the flags' files, and then calls `use`. */
typedef bool service_use(cli_engine *engine, const server_settings *settings);
bool service_run(cli_engine *engine, service_use *use);

#endif
