/* `convert` writes a model as a GGUF file. */
#include "cli/claims.h"
#include "cli/commands.h"
#include "cli/engine.h"
#include "common/failure.h"
#include "common/progress.h"

static bool keep_going(void *bar, uint64_t done, uint64_t total) {
    return progress_update(bar, done, total) && !interruption_pending();
}

static bool write_gguf(cli_engine *engine) {
    if (!claim_output(engine->options->output, engine->error) || !engine_open_file(engine))
        return false;
    progress_bar bar = {.label = "converting"};
    const samebits_convert_options options = {
        .size = sizeof options,
        .type = engine->options->type,
        .part = engine->options->writes_mmproj ? "mmproj" : NULL,
        .progress = keep_going,
        .progress_context = &bar,
        .threads = engine->options->threads > 0 ? (uint32_t)engine->options->threads : 0};
    interruption_defer();
    const bool done = !samebits_convert(engine->file, engine->options->output, &options, engine->error);
    progress_finish(&bar);
    return done;
}

static bool check_arguments(const cli_options *options, samebits_error *error) {
    return options->output || FAIL(error, ARGUMENT, "name the output file with -o");
}

const cli_command convert_command = {.name = "convert",
                                     .bit = FOR_CONVERT,
                                     .run = write_gguf,
                                     .synopsis = "MODEL -o OUT.gguf",
                                     .summary = "Write a model as a GGUF file",
                                     .check = check_arguments};
