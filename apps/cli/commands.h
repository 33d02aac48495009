/* One file for each command. False means exit status 1, with the reason in `error`. */
#ifndef SB_CLI_COMMANDS_H
#define SB_CLI_COMMANDS_H

#include "options.h"

bool command_logits(const cli_options *options, samebits_error *error);
bool command_tokenize(const cli_options *options, samebits_error *error);
bool command_perplexity(const cli_options *options, samebits_error *error);
bool command_embed(const cli_options *options, samebits_error *error);
bool command_rerank(const cli_options *options, samebits_error *error);
bool command_convert(const cli_options *options, samebits_error *error);
bool command_info(const cli_options *options, samebits_error *error);
bool command_devices(const cli_options *options, samebits_error *error);
bool command_bench(const cli_options *options, samebits_error *error);

extern const cli_command run_command, chat_command, verify_command;

extern const cli_command download_command, completion_command, manual_command;

extern const cli_command transcribe_command, image_command, serve_command;

/* What `bench --peak` does. */
bool print_peaks(const cli_options *options, samebits_error *error);

#endif
