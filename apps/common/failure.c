#include "failure.h"

#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static volatile sig_atomic_t pending_signal;

void describe_failure(samebits_error *error, samebits_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    for (char *at = error->message; *at; at++)
        if (iscntrl((unsigned char)*at))
            *at = '?';
    error->status = status;
}

void *resize_array(void *array, size_t count, size_t size, samebits_error *error) {
    void *resized = count <= SIZE_MAX / size ? realloc(array, count ? count * size : 1) : NULL;
    if (!resized) {
        free(array);
        describe_failure(error, SAMEBITS_ERROR_MEMORY,
                         "out of memory asking for %.1f MiB; use a smaller input",
                         (double)count * (double)size / (1 << 20));
    }
    return resized;
}

bool flush_results(samebits_error *error) {
    if (fflush(stdout) != 0 || ferror(stdout))
        return FAIL(error, FILE, "cannot write to standard output: %s", strerror(errno));
    return true;
}

static void note_signal(int number) {
    pending_signal = number;
}

void interruption_defer(void) {
    const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    const struct sigaction deferred = {.sa_handler = note_signal, .sa_flags = (int)SA_RESETHAND};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        struct sigaction current;
        if (sigaction(numbers[i], NULL, &current) == 0 && current.sa_handler != SIG_IGN)
            sigaction(numbers[i], &deferred, NULL);
    }
}

bool interruption_pending(void) {
    return pending_signal != 0;
}

void interruption_resume(void) {
    if (pending_signal)
        raise(pending_signal);
}

bool interruption_dismiss(void) {
    if (pending_signal != SIGINT)
        return false;
    pending_signal = 0;
    interruption_defer();
    return true;
}
