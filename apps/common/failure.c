#include "common/failure.h"

#include "base/json.h"
#include "base/printable.h"
#include "base/sizes.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t pending_signal;
static json_t *path_names;

/* A name is put in its path's place, so one that is longer is of no use. */
bool name_path(sb_text path, sb_text name, samebits_error *error) {
    path_names = path_names ? path_names : json_object();
    char *key = sb_copy_text(path.bytes, path.length, error);
    const bool is_kept =
        key && (name.length >= path.length ||
                !json_object_set_new_nocheck(path_names, key, json_stringn_nocheck(name.bytes, name.length)));
    free(key);
    return is_kept || FAIL(error, MEMORY, "out of memory");
}

void restore_names(char *message) {
    for (char *rest = message; *rest; rest++) {
        const char *path, *longest = "";
        json_t *name;
        json_object_foreach(path_names, path, name) {
            if (sb_starts_with(rest, path) && strlen(path) > strlen(longest))
                longest = path;
        }
        if (!*longest)
            continue;
        const sb_text typed = sb_json_text(json_object_get(path_names, longest));
        const char *tail = rest + strlen(longest);
        memcpy(rest, typed.bytes, typed.length);
        memmove(rest + typed.length, tail, strlen(tail) + 1);
    }
}

void log_line(const char *format, ...) {
    char line[2 * sizeof(samebits_error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    restore_names(line);
    sb_make_printable(line);
    fprintf(stderr, "%s\n", line);
}

/* A file that took a closed descriptor's number would get what is printed. The stand-in is opened in the
 * wrong direction, so that using it still fails. */
bool reserve_standard_descriptors(samebits_error *error) {
    for (int number = STDIN_FILENO; number <= STDERR_FILENO; number++)
        if (fcntl(number, F_GETFD) < 0 && open("/dev/null", number == STDIN_FILENO ? O_WRONLY : O_RDONLY) < 0)
            return FAIL(error, FILE, "descriptor %d is closed; redirect it to a file", number);
    return true;
}

static bool output_is_closed(void) {
    return (fcntl(STDOUT_FILENO, F_GETFL) & O_ACCMODE) == O_RDONLY;
}

bool finish_results(samebits_error *error) {
    if (fflush(stdout) == 0 && !ferror(stdout))
        return true;
    const int cause = errno;
    return FAIL(error, FILE, "cannot write to standard output: %s",
                output_is_closed() ? "it is closed; redirect it to /dev/null to drop the result"
                                   : strerror(cause));
}

bool flush_results(samebits_error *error) {
    samebits_error cause;
    if (finish_results(&cause) || output_is_closed())
        return true;
    *error = cause;
    return false;
}

static void note_signal(int number) {
    pending_signal = number;
}

void interruption_defer(void) {
    const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    for (size_t i = 0; i < SB_COUNT(numbers); i++) {
        /* Every write to a closed pipe raises its signal again, which is no sign of impatience. */
        const struct sigaction deferred = {.sa_handler = note_signal,
                                           .sa_flags = numbers[i] == SIGPIPE ? 0 : (int)SA_RESETHAND};
        struct sigaction current;
        if (sigaction(numbers[i], NULL, &current) == 0 && current.sa_handler != SIG_IGN)
            sigaction(numbers[i], &deferred, NULL);
    }
}

/* A write to a full terminal would otherwise fail, and lose its text. */
void interruption_expect(void) {
    interruption_defer();
    struct sigaction action;
    if (sigaction(SIGINT, NULL, &action) == 0) {
        action.sa_flags |= SA_RESTART;
        sigaction(SIGINT, &action, NULL);
    }
}

bool interruption_pending(void) {
    return pending_signal != 0;
}

bool interruption_check(samebits_error *error) {
    return !interruption_pending() || FAIL(error, CANCELLED, "interrupted");
}

void interruption_resume(void) {
    const int number = pending_signal;
    if (!number)
        return;
    signal(number, SIG_DFL);
    raise(number);
}

bool interruption_dismiss(void) {
    if (pending_signal != SIGINT)
        return false;
    pending_signal = 0;
    interruption_expect();
    return true;
}
