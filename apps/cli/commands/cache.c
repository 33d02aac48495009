/* `list` and `remove` look after the hub's cache. */
#include "base/printable.h"
#include "base/sizes.h"
#include "cli/commands.h"
#include "cli/engine.h"
#include "cli/suggestion.h"
#include "common/failure.h"
#include "common/json.h"

#include <inttypes.h>
#include <stdio.h>

#define COMMIT_DIGITS 12

typedef struct size_text {
    char text[24];
} size_text;

static size_text format_size(uint64_t bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
    double size = (double)bytes;
    size_t unit = 0;
    for (; size >= 999.95 && unit < 4; unit++)
        size /= 1000;
    size_text made;
    snprintf(made.text, sizeof made.text, "%.*f %s", unit > 0, size, units[unit]);
    return made;
}

/* ---- list ---- */

typedef struct list_flags {
    bool json;
} list_flags;

static const cli_flag flags_of_list[] = {
    {"--json", NULL, OWN_FIELD(SWITCH, list_flags, json),
     .help = "print one JSON object a line, with the path"},
    {0},
};

/* Each line starts with its name, so sorting lines sorts models. */
typedef struct model_lines {
    bool json, failed;
    char **items;
    size_t count, capacity, widest;
} model_lines;

static void put_entry(buffer *line, const samebits_hub_entry *entry) {
    put(line, "{'name':");
    put_string(line, entry->name);
    put(line, ",'bytes':%" PRIu64 ",'commit':", entry->bytes);
    put_string(line, entry->commit);
    put(line, ",'path':");
    put_string(line, entry->path);
    put(line, "}");
}

static void add_line(void *context, const samebits_hub_entry *entry) {
    model_lines *lines = context;
    buffer line = {0};
    if (lines->json) {
        put_entry(&line, entry);
    } else {
        buffer_add(&line, entry->name, strlen(entry->name));
        if (!line.failed)
            sb_make_printable(line.bytes);
        lines->widest = SB_MAX(lines->widest, line.length);
        put(&line, "\t%9s  %.*s", format_size(entry->bytes).text, COMMIT_DIGITS,
            entry->commit[0] ? entry->commit : "unfinished");
    }
    lines->failed |=
        line.failed || !sb_reserve(&lines->items, &lines->capacity, lines->count + 1, sizeof(char *), NULL);
    if (lines->failed)
        buffer_free(&line);
    else
        lines->items[lines->count++] = line.bytes;
}

static int compare_lines(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void print_lines(const model_lines *lines) {
    const int width = (int)lines->widest;
    qsort(lines->items, lines->count, sizeof(char *), compare_lines);
    if (!lines->json)
        printf("%-*s  %9s  %s\n", width, "NAME", "SIZE", "COMMIT");
    for (size_t i = 0; i < lines->count; i++) {
        const char *line = lines->items[i], *tab = strrchr(line, '\t');
        if (lines->json)
            puts(line);
        else
            printf("%-*.*s  %s\n", width, (int)(tab - line), line, tab + 1);
    }
}

static bool list_models(cli_engine *engine) {
    model_lines lines = {.json = ((const list_flags *)engine->options->own)->json};
    const bool listed = !samebits_hub_list(add_line, &lines, engine->error) &&
                        (!lines.failed || FAIL(engine->error, MEMORY, "out of memory"));
    if (listed && lines.count)
        print_lines(&lines);
    else if (listed && !lines.json)
        log_line("the cache has no models; `samebits download hf:OWNER/NAME` fetches one");
    for (size_t i = 0; i < lines.count; i++)
        free(lines.items[i]);
    free(lines.items);
    return listed;
}

const cli_command list_command = {.name = "list",
                                  .bit = WITH_FILES,
                                  .run = list_models,
                                  .synopsis = "[--json]",
                                  .summary = "List the models in the hub's cache",
                                  .own_flags = flags_of_list,
                                  .own_bytes = sizeof(list_flags),
                                  .check = has_no_argument};

/* ---- remove ---- */

typedef struct remove_flags {
    text_list models;
} remove_flags;

static const cli_flag flags_of_remove[] = {
    {"-m, --model", "NAME", OWN_FIELD(TEXTS, remove_flags, models), .help = "a model, as without the flag"},
    {0},
};

/* Gives NULL past the last one. */
static const char *model_at(const cli_options *options, size_t index) {
    const text_list *flagged = &((const remove_flags *)options->own)->models;
    return index < flagged->count ? flagged->items[index] : options->files[index - flagged->count];
}

static bool remove_models(cli_engine *engine) {
    const char *model;
    for (size_t i = 0; (model = model_at(engine->options, i)) != NULL; i++) {
        uint64_t bytes = 0;
        if (samebits_hub_remove(model, &bytes, engine->error))
            return false;
        log_line("removed %s, which freed %s", model, format_size(bytes).text);
    }
    return true;
}

static bool check_names(const cli_options *options, samebits_error *error) {
    const char *model;
    for (size_t i = 0; (model = model_at(options, i)) != NULL; i++)
        if (!sb_starts_with(model, "hf:"))
            return check_model_name(model, error) &&
                   FAIL(error, ARGUMENT,
                        "only the cache's models are removed, by the hf: names that `samebits list` shows");
    return model_at(options, 0) || FAIL(error, ARGUMENT, "name a model that `samebits list` shows");
}

const cli_command remove_command = {.name = "remove",
                                    .bit = WITH_FILES,
                                    .run = remove_models,
                                    .synopsis = "hf:OWNER/NAME[@REVISION][/FILE or :QUANT]...",
                                    .summary = "Delete models from the hub's cache",
                                    .own_flags = flags_of_remove,
                                    .own_bytes = sizeof(remove_flags),
                                    .check = check_names};
