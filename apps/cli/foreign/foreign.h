/* The flags of llama.cpp, whisper.cpp and stable-diffusion.cpp that samebits lacks under their names. Each is
 * translated, accepted because it could change no result, or refused with what to use. */
#ifndef SB_CLI_FOREIGN_H
#define SB_CLI_FOREIGN_H

#include "cli/suggestion.h"

typedef enum foreign_value {
    TAKES_NONE,
    TAKES_VALUE,
    TAKES_STATE /* on, off or auto, which older releases left out */
} foreign_value;

/* The first row that fits a flag decides. One with none of `becomes`, `apply` and `refusal` accepts it. */
typedef struct foreign_flag {
    const char *names; /* separated by ", "; a final * stands for any ending */
    foreign_value takes;
    /* Each of these three narrows the row, and is a list like `names`. */
    const char *values; /* numbers are compared as numbers */
    const char *commands;
    const char *beside; /* one of these flags is given too */
    bool amends;        /* it goes before the command's own flag of that name */

    const char *becomes; /* a flag of samebits, which gets the value unless it has one after =; with `apply`,
                            the flag that the command must have */
    bool (*apply)(flag_reader *reader, const char *value);
    const char *refusal;
} foreign_flag;

#define ONLY(list) .takes = TAKES_VALUE, .values = (list)

/* Each ends with a row of zeros. */
extern const foreign_flag llama_cpp_flags[], whisper_cpp_flags[], stable_diffusion_cpp_flags[];

/* Reads the flag at hand if a row fits it, and else leaves `*is_taken` false. */
bool foreign_take(flag_reader *reader, bool is_own_too, bool *is_taken);

/* Applies what depends on other flags, once all have been read. */
bool foreign_finish(flag_reader *reader);

/* Shows each name that the command accepts to a search for a mistyped one. */
void foreign_offer_names(const cli_command *command, suggestion *search);

/* actions.c has these, for the rows' `apply`. */
bool use_repository(flag_reader *reader, const char *value);
bool use_repository_file(flag_reader *reader, const char *value);
bool use_token(flag_reader *reader, const char *value);
bool stay_offline(flag_reader *reader, const char *value);
bool use_ggml_device(flag_reader *reader, const char *value);
bool use_gpu_layers(flag_reader *reader, const char *value);
bool use_reasoning(flag_reader *reader, const char *value);
bool use_reasoning_effort(flag_reader *reader, const char *value);
bool use_cache_type(flag_reader *reader, const char *value);
bool use_draft_limit(flag_reader *reader, const char *value);
bool use_word_times(flag_reader *reader, const char *value);
bool use_full_json(flag_reader *reader, const char *value);
bool allow_origins(flag_reader *reader, const char *value);
bool list_models_instead(flag_reader *reader, const char *value);
bool list_devices_instead(flag_reader *reader, const char *value);
bool print_version_instead(flag_reader *reader, const char *value);

#endif
