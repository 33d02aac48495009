/* Failures of the command line itself, in the library's form. */
#ifndef SB_CLI_FAILURE_H
#define SB_CLI_FAILURE_H

#include "base/memory.h"
#include "base/text.h"
#include "samebits.h"

/* This is a macro so that compilers and analysers see that it is false. */
#define FAIL(error, kind, ...) (sb_error_set(error, SAMEBITS_ERROR_##kind, __VA_ARGS__), false)

/* The library knows a model only by its path. The first notes what the user called a path, before any thread
 * starts, and the second puts those names back into a message. */
bool name_path(sb_text path, sb_text name, samebits_error *error);
void restore_names(char *message);

/* Prints a line on standard error, with its names restored. It is made printable, since it may hold a name
 * from a file or a folder. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Puts /dev/null in place of any closed standard descriptor. Call it before any file is opened. */
bool reserve_standard_descriptors(samebits_error *error);

/* These send what has been printed, and report a full disk or a closed pipe. Only the second, for the end,
 * reports a standard output that was closed from the start, so that the command's files are still written. */
bool flush_results(samebits_error *error);
bool finish_results(samebits_error *error);

/* From here on, SIGPIPE or a first SIGINT, SIGTERM or SIGHUP only sets a flag, so that a half-written file
 * can be removed. interruption_resume then lets that signal end the process. */
void interruption_defer(void);
bool interruption_pending(void);
void interruption_resume(void);

/* Defers likewise, for a command that goes on after SIGINT, which then fails no read or write. */
void interruption_expect(void);

/* Forgets a pending SIGINT, and expects the next one too. Returns false if none was pending. */
bool interruption_dismiss(void);

/* Fails if a deferred signal is pending. */
bool interruption_check(samebits_error *error);

#endif
