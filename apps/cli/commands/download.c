/* `download` fetches a model from the hub. */
#include "cli/commands.h"
#include "cli/engine.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct download_flags {
    bool no_update, no_mmproj;
} download_flags;

static const cli_flag flags[] = {
    {"--no-update", NULL, OWN_FIELD(SWITCH, download_flags, no_update),
     .help = "leave a cached model as it is, as the other commands do"},
    {"--no-mmproj", NULL, OWN_FIELD(SWITCH, download_flags, no_mmproj),
     .help = "leave out the vision tower that lies beside a GGUF model"},
    {0},
};

static bool print_path(cli_engine *engine) {
    const download_flags *own = engine->options->own;
    const uint64_t hub_flags = engine->options->hub_flags | (own->no_update ? 0 : SAMEBITS_HUB_UPDATE);
    char *path, **mmproj = own->no_mmproj ? NULL : &engine->mmproj;
    if (!resolve_with_mmproj(engine->options->model, hub_flags, &path, mmproj, engine->error))
        return false;
    puts(path);
    free(path);
    return true;
}

const cli_command download_command = {.name = "download",
                                      .bit = FOR_INFO,
                                      .run = print_path,
                                      .synopsis = "hf:OWNER/NAME[@REVISION][/FILE or :QUANT]",
                                      .summary = "Fetch, update or repair a model, and print its path",
                                      .own_flags = flags,
                                      .own_bytes = sizeof(download_flags)};
