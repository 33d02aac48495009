/* Completion scripts for shells, from the table of commands and flags. */
#include "base/sizes.h"
#include "cli/commands.h"
#include "cli/engine.h"
#include "common/failure.h"

#include <stdio.h>
#include <string.h>

static int name_length(const char *name) {
    return (int)strcspn(name, ",");
}

static const char *following_name(const char *name) {
    name += name_length(name);
    return name + strspn(name, ", ");
}

/* Any text may be a path, unless its name says that it is something else. */
static bool takes_path(const cli_flag *flag) {
    static const char *const others[] = {"TEXT", "NAME", "TYPE", "JSON"};
    bool path = flag->kind == FLAG_TEXT || flag->kind == FLAG_TEXTS;
    for (size_t i = 0; path && i < SB_COUNT(others); i++)
        path = strcmp(flag->value_name, others[i]) != 0;
    return path;
}

/* Prints a flag's possible values, with a space after each. */
static void print_choices(const cli_flag *flag) {
    if (flag->kind == FLAG_CHOICE) {
        for (const char *at = flag->value_name; *at; at++)
            putchar(*at == '|' ? ' ' : *at);
        putchar(' ');
    } else if (flag->kind == FLAG_TEXT && !flag->is_own && flag->offset == offsetof(cli_options, device)) {
        printf("auto ");
        for (size_t i = 0; samebits_device_name(i); i++)
            printf("%s ", samebits_device_name(i));
    }
}

/* Prints a text for the inside of single quotes. A backslash goes before each of `special`. */
static void print_quoted(const char *text, const char *special) {
    for (; *text; text++) {
        if (*text == '\'')
            printf("'\\''");
        else
            printf("%s%c", strchr(special, *text) ? "\\" : "", *text);
    }
}

static void print_bash_command(const cli_command *command) {
    printf("    %s)\n        case $3 in\n", command->name);
    for (const cli_flag *flag = next_listed_flag(command, NULL); flag;
         flag = next_listed_flag(command, flag)) {
        if (flag->kind == FLAG_SWITCH)
            continue;
        for (const char *name = flag->names; *name; name = following_name(name))
            printf("%s%.*s", name == flag->names ? "        " : " | ", name_length(name), name);
        if (takes_path(flag)) {
            puts(") return ;;");
            continue;
        }
        printf(") words='");
        print_choices(flag);
        puts("' ;;");
    }
    printf("        *) [[ $2 == -* ]] || return; words='");
    for (const cli_flag *flag = next_listed_flag(command, NULL); flag; flag = next_listed_flag(command, flag))
        for (const char *name = flag->names; *name; name = following_name(name))
            printf("%.*s ", name_length(name), name);
    puts("' ;;\n        esac ;;");
}

/* Returning with no reply leaves bash to complete a path. */
static void print_bash(void) {
    printf("_samebits() {\n    local words=\n    ((COMP_CWORD == 1)) && words='--help --version");
    for (const cli_command *const *command = cli_commands; *command; command++)
        printf(" %s", (*command)->name);
    puts("' || case ${COMP_WORDS[1]} in");
    for (const cli_command *const *command = cli_commands; *command; command++)
        print_bash_command(*command);
    puts("    esac\n"
         "    compopt +o default 2>/dev/null\n"
         "    COMPREPLY=($(compgen -W \"$words\" -- \"$2\"))\n"
         "}\n"
         "complete -o default -F _samebits samebits");
}

static void print_zsh_flag(const cli_flag *flag) {
    for (const char *name = flag->names; *name; name = following_name(name)) {
        printf("        '%s%.*s[", flag->kind == FLAG_TEXTS ? "*" : "", name_length(name), name);
        print_quoted(flag->help, "[]:\\");
        putchar(']');
        if (takes_path(flag)) {
            printf(":path:_files");
        } else if (flag->kind != FLAG_SWITCH) {
            printf(":value:(");
            print_choices(flag);
            putchar(')');
        }
        puts("' \\");
    }
}

static void print_zsh(void) {
    puts("#compdef samebits\nif ((CURRENT == 2)); then\n    local -a subcommands=(");
    for (const cli_command *const *command = cli_commands; *command; command++) {
        printf("        '%s:", (*command)->name);
        print_quoted((*command)->summary, "\\");
        puts("'");
    }
    puts("    )\n    _describe command subcommands\n    return\nfi\n"
         "shift words\n((CURRENT--))\ncase $words[1] in");
    for (const cli_command *const *command = cli_commands; *command; command++) {
        printf("%s)\n    _arguments \\\n", (*command)->name);
        for (const cli_flag *flag = next_listed_flag(*command, NULL); flag;
             flag = next_listed_flag(*command, flag))
            print_zsh_flag(flag);
        puts("        '*:path:_files' ;;");
    }
    puts("esac");
}

static void print_fish_flag(const cli_command *command, const cli_flag *flag) {
    printf("complete -c samebits -n '__samebits_runs %s'", command->name);
    for (const char *name = flag->names; *name; name = following_name(name)) {
        const int dashes = name[1] == '-' ? 2 : 1;
        printf(" %s %.*s", dashes == 2 ? "-l" : "-o", name_length(name) - dashes, name + dashes);
    }
    if (takes_path(flag)) {
        printf(" -r");
    } else if (flag->kind != FLAG_SWITCH) {
        printf(" -x -a '");
        print_choices(flag);
        putchar('\'');
    }
    printf(" -d '");
    print_quoted(flag->help, "\\");
    puts("'");
}

static void print_fish(void) {
    puts("function __samebits_runs\n    set -l words (commandline -opc)\n"
         "    test \"$words[2]\" = \"$argv[1]\"\nend");
    for (const cli_command *const *command = cli_commands; *command; command++) {
        printf("complete -c samebits -n __samebits_runs -f -a %s -d '", (*command)->name);
        print_quoted((*command)->summary, "\\");
        puts("'");
        for (const cli_flag *flag = next_listed_flag(*command, NULL); flag;
             flag = next_listed_flag(*command, flag))
            print_fish_flag(*command, flag);
    }
}

typedef void script_printer(void);

static script_printer *printer_for(const cli_options *options) {
    const char *shell = options->file_count == 1 ? options->files[0] : "";
    if (!strcmp(shell, "bash"))
        return print_bash;
    if (!strcmp(shell, "zsh"))
        return print_zsh;
    return strcmp(shell, "fish") ? NULL : print_fish;
}

static bool names_a_shell(const cli_options *options, samebits_error *error) {
    return printer_for(options) || FAIL(error, ARGUMENT, "name one shell: bash, zsh or fish");
}

static bool print_completion(cli_engine *engine) {
    printer_for(engine->options)();
    return true;
}

const cli_command completion_command = {.name = "completion",
                                        .bit = WITH_FILES,
                                        .run = print_completion,
                                        .synopsis = "bash|zsh|fish",
                                        .summary = "Print a shell's completion script",
                                        .check = names_a_shell};
