/* Runs FUZZ_COMMAND, which has a word on each line, in process. The input is FUZZ_FILE, and any FUZZ_OUTPUT
 * is removed first. */
#include "harness.h"

#include <fcntl.h>
#include <unistd.h>

int command_main(int count, char **arguments);
#define main command_main
#include "cli/main.c" /* NOLINT(bugprone-suspicious-include) */

#define MOST_WORDS 32

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    write_file(setting("FUZZ_FILE"), bytes, length);
    if (getenv("FUZZ_OUTPUT"))
        remove(setting("FUZZ_OUTPUT"));
    char *line = strdup(setting("FUZZ_COMMAND")), *words[MOST_WORDS] = {"samebits"};
    int count = 1;
    for (char *word = strtok(line, "\n"); word; word = strtok(NULL, "\n"))
        words[count++] = word;
    const int results = dup(STDOUT_FILENO), nowhere = open("/dev/null", O_WRONLY);
    dup2(nowhere, STDOUT_FILENO);
    require(command_main(count, words) != EXIT_USAGE, "no file is a fault of usage");
    fflush(stdout);
    dup2(results, STDOUT_FILENO);
    close(results);
    close(nowhere);
    free(line);
    return 0;
}
