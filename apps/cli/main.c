/* Finds the command, runs it, and turns its outcome into a message and an exit status. */
#include "cli/claims.h"
#include "cli/engine.h"
#include "cli/options.h"
#include "cli/piped_text.h"
#include "cli/suggestion.h"
#include "common/failure.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STACK_BYTES (384 << 10)

enum { EXIT_DONE = 0, EXIT_FAULT = 1, EXIT_USAGE = 2 };

static const cli_command *find_command(const char *name) {
    for (const cli_command *const *command = cli_commands; *command; command++)
        if (!strcmp((*command)->name, name))
            return *command;
    return NULL;
}

static int run_command(const cli_command *command, char **arguments, const char **instead,
                       samebits_error *error) {
    cli_options options;
    int status = options_parse(command, arguments, &options, error) ? EXIT_DONE : EXIT_USAGE;
    if (status == EXIT_DONE && options.help) {
        help_command(command);
    } else if (status == EXIT_DONE && options.instead) {
        *instead = options.instead;
    } else if (status == EXIT_DONE) {
        options.command = command->name;
        char *prompt = NULL;
        cli_engine engine = {.options = &options, .error = error};
        const bool done = claim_inputs(command, &options, error) &&
                          loras_find(&options, &engine.loras, error) &&
                          append_piped_text(command, &options, &prompt, error) &&
                          (command->run ? command->run(&engine)
                                        : engine_open_file(&engine) && command->run_on_model(&engine));
        status = done ? EXIT_DONE : EXIT_FAULT;
        engine_close(&engine);
        free(prompt);
        claims_free();
        interruption_resume();
    }
    options_free(&options);
    return status;
}

static int run_without_command(const char *word, const char *topic, samebits_error *error) {
    if (!strcmp(word, "--version")) {
        printf("samebits %s (numerics version %u)\n", samebits_version(), samebits_numerics_version());
        return EXIT_DONE;
    }
    if (!strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help")) {
        const cli_command *command = topic ? find_command(topic) : NULL;
        if (command)
            help_command(command);
        else
            help_overview();
        return EXIT_DONE;
    }
    if (*word)
        refuse_unknown_command(word, error);
    else
        sb_error_set(error, SAMEBITS_ERROR_ARGUMENT, "name a command");
    return EXIT_USAGE;
}

static int run(const char *word, char **arguments, samebits_error *error) {
    const cli_command *command = find_command(word);
    const char *instead = NULL;
    const int status = command ? run_command(command, arguments, &instead, error)
                               : run_without_command(word, *arguments, error);
    return instead ? run(instead, (char *[]){NULL}, error) : status;
}

/* The stack grows as it is used, which is a crash once a model has taken all that `ulimit -v` allows. */
static __attribute__((noinline)) void reserve_stack(void) {
    volatile char room[STACK_BYTES];
    room[0] = 0;
    (void)room;
}

int main(int count, char **arguments) {
    samebits_error error = {0};
    reserve_stack();
    /* A write past `ulimit -f` then fails as on a full disk, and its file is removed. */
    signal(SIGXFSZ, SIG_IGN);
    const char *word = count > 1 ? arguments[1] : "";
    const cli_command *command = find_command(word);
    int status = reserve_standard_descriptors(&error) ? run(word, arguments + (count > 1 ? 2 : count), &error)
                                                      : EXIT_FAULT;
    if (status == EXIT_DONE && !finish_results(&error))
        status = EXIT_FAULT;
    if (status == EXIT_FAULT)
        log_line("samebits: %s", error.message);
    else if (status == EXIT_USAGE && command)
        fprintf(stderr, "samebits: %s; see `samebits %s --help`\n", error.message, command->name);
    else if (status == EXIT_USAGE)
        fprintf(stderr, "samebits: %s; see `samebits --help`\n", error.message);
    return status;
}
