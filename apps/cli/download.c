#include "commands.h"
#include "hub.h"

#include <stdio.h>
#include <stdlib.h>

static bool print_path(const cli_options *options, samebits_error *error) {
    char *path;
    if (!hub_resolve(options->model, HUB_MODEL, &path, error))
        return false;
    puts(path);
    free(path);
    return true;
}

const cli_command download_command = {.name = "download",
                                      .bit = WITH_MODEL,
                                      .run = print_path,
                                      .synopsis = "-m hf:OWNER/NAME[/FILE]",
                                      .summary = "Fetch a model into the cache, and print its path"};
