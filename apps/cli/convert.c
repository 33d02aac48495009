#include "commands.h"
#include "engine.h"
#include "failure.h"
#include "progress.h"

static bool keep_going(void *bar, uint64_t done, uint64_t total) {
    return progress_update(bar, done, total) && !interruption_pending();
}

static bool write_gguf(cli_engine *engine) {
    progress_bar bar = {.label = "converting"};
    const samebits_convert_options options = {
        .size = sizeof options,
        .type = engine->options->type,
        .progress = keep_going,
        .progress_context = &bar,
        .threads = engine->options->threads > 0 ? (uint32_t)engine->options->threads : 0};
    interruption_defer();
    const bool done = !samebits_convert(engine->file, engine->options->output, &options, engine->error);
    progress_finish(&bar);
    return done;
}

bool command_convert(const cli_options *options, samebits_error *error) {
    return with_engine(options, write_gguf, error);
}
