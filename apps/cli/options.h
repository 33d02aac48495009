/* The commands and their flags. One table drives parsing, defaults and help. */
#ifndef SB_CLI_OPTIONS_H
#define SB_CLI_OPTIONS_H

#include "base/text.h"
#include "samebits.h"

#define MOST_LIST_ITEMS 32
#define MOST_TOKENS (1 << 24)

typedef struct number_list {
    uint32_t items[MOST_LIST_ITEMS];
    size_t count;
} number_list;

typedef struct text_list {
    const char *items[MOST_LIST_ITEMS];
    size_t count;
} text_list;

typedef struct seed_choice {
    bool given;
    uint64_t value;
} seed_choice;

typedef struct cli_options {
    const char *command;
    const char *instead; /* the command, without arguments, that a flag such as --list-devices stands for */
    uint64_t hub_flags;
    uint32_t gpu_layers; /* those of -ngl, unless it means none or all */
    uint32_t cpu_moe_layers, stream_rows, expert_cache;
    bool cpu_moe;
    uint64_t device_memory;
    const char *model, *shape, *type, *output;
    const char *device, *split, *isa;
    int64_t threads;
    uint32_t batch_rows;
    const char *prompt, *prompt_file, *token_ids;
    const char *system, *system_file, *template_text, *template_file, *template_variables, *tools_file;
    int64_t time;
    const char *prompt_name, *prefix, *column, *delimiter;
    uint32_t input_format;
    samebits_embedder_options embedder;
    bool truncate, no_truncate;
    uint32_t context, sequences;
    int64_t draft;
    const char *draft_model;
    int64_t new_tokens, chunks;
    samebits_sampling sampling;
    uint32_t given; /* the `mark` of each flag that the user gave */
    samebits_model_options loading;
    text_list biases, stops, choices, images;
    text_list loras, scaled_loras, named_loras;
    bool no_mmproj, writes_mmproj;
    bool loras_wait; /* for a request to scale them */
    const char *schema, *schema_file, *gbnf, *gbnf_file, *regex, *receipt;
    seed_choice seed;
    number_list bench_prompts, bench_depths, bench_sequences;
    uint32_t repetitions, seconds, width, height, top_n;
    samebits_check_options checking;
    bool ignore_eos, no_special, verbose_prompt, dump, json, peak, low_memory, check, help;
    bool escapes, no_escapes, interactive;
    const char **files; /* the arguments that are no flags, of a command that takes them */
    size_t file_count;
    void *own;   /* what the command's own flags fill */
    char **kept; /* texts that were made from the arguments */
    size_t kept_count, kept_capacity;
} cli_options;

enum {
    FOR_RUN = 1 << 0,
    FOR_LOGITS = 1 << 1,
    FOR_TOKENIZE = 1 << 2,
    FOR_PERPLEXITY = 1 << 3,
    FOR_CONVERT = 1 << 4,
    FOR_INFO = 1 << 5, /* and download, whose model needs no -m either */
    FOR_DEVICES = 1 << 6,
    FOR_BENCH = 1 << 7,
    FOR_CHAT = 1 << 8,
    FOR_EMBED = 1 << 9,
    FOR_RERANK = 1 << 10,
    /* A command with flags of its own asks for these shared ones. */
    WITH_MODEL = 1 << 11,  /* -m, which is then required */
    WITH_DEVICE = 1 << 12, /* --device, --isa, -t and -b */
    WITH_FILES = 1 << 13,
    WITH_MODEL_OPTIONS = 1 << 14,    /* those of samebits_model_options */
    WITH_REQUEST_DEFAULTS = 1 << 15, /* sampling, lengths and grammars, for requests that leave them out */
    WITH_PICTURES = 1 << 16,         /* --mmproj and --image, for pictures that receipts name */
    WITH_LORAS = 1 << 17
};

#define TAKING_A_MODEL                                                                                       \
    (~(unsigned)(FOR_DEVICES | WITH_DEVICE | WITH_FILES | WITH_MODEL_OPTIONS | WITH_REQUEST_DEFAULTS |       \
                 WITH_PICTURES | WITH_LORAS))

typedef enum flag_kind {
    FLAG_SWITCH,  /* bool */
    FLAG_TEXT,    /* const char * */
    FLAG_TEXTS,   /* text_list: the flag may be repeated */
    FLAG_IDS,     /* const char *, holding integers and commas */
    FLAG_INTEGER, /* an integer of 32 or 64 bits; if it is unsigned, -1 gives its largest value */
    FLAG_CHOICE,  /* likewise, or an enum: the place, from 1, among the words of `value_name` */
    FLAG_REAL,    /* float */
    FLAG_BYTES,   /* uint64_t, from a number with a unit, as 8G */
    FLAG_SEED,    /* seed_choice */
    FLAG_LIST     /* number_list */
} flag_kind;

typedef struct cli_flag {
    const char *names; /* separated by ", " */
    const char *value_name;
    unsigned commands;
    flag_kind kind;
    size_t offset, bytes; /* of the field in cli_options, or in its `own` */
    const char *help;     /* NULL for one that is only there for other programs' command lines */
    const char *preset;   /* the default, as a user would type it */
    double low, high;
    bool is_own;
    uint32_t mark; /* the SAMEBITS_STATES_ bit of the model's sampling setting that it replaces */
} cli_flag;

/* Parts of a cli_flag's initializer. */
#define FIELD_OF(settings, name) .offset = offsetof(settings, name), .bytes = sizeof((settings *)0)->name
#define OWN_FIELD(type, settings, name) .kind = FLAG_##type, FIELD_OF(settings, name), .is_own = true
#define RANGE(value, least, most) .preset = (value), .low = (least), .high = (most)

struct cli_engine;

typedef struct cli_command {
    const char *name;
    unsigned bit;
    bool (*run)(struct cli_engine *engine);          /* false means exit status 1 */
    bool (*run_on_model)(struct cli_engine *engine); /* in place of `run`; the model's file is open */
    const char *synopsis;
    const char *summary;
    const cli_flag *own_flags; /* optional; it ends with an entry of zeros */
    size_t own_bytes;
    bool (*check)(const cli_options *options, samebits_error *error); /* optional; false is a usage error */
} cli_command;

/* The list ends with NULL. */
extern const cli_command *const cli_commands[];

/* Gives the command's flag that follows `flag`, its first for NULL, and NULL past the last. */
const cli_flag *next_flag(const cli_command *command, const cli_flag *flag);

/* Likewise, for those that help and completions show. */
const cli_flag *next_listed_flag(const cli_command *command, const cli_flag *flag);

/* Takes the first name off a list that is separated by commas. False at its end. */
bool next_name(const char **names, sb_text *name);

/* As in llama.cpp, _ stands for -. A listed name that ends in * matches any ending. */
bool names_include(const char *names, sb_text name);
bool flag_has_name(const cli_flag *flag, const char *name, size_t length);
const cli_flag *find_flag(const cli_command *command, sb_text name);

/* Gives an argument's part before any =. */
sb_text flag_name(const char *argument);

typedef struct flag_reader {
    const cli_command *command;
    cli_options *options;
    samebits_error *error;
    char **arguments, **next;
    const char *flag; /* the one at hand, as it was typed */
    /* These wait for foreign_finish. */
    char *repository;
    const char *repository_file, *reasoning_effort;
    bool sets_reasoning, reasons, wants_cpu;
} flag_reader;

/* Sets one of the command's flags. An error blames the flag at hand. */
bool set_flag(flag_reader *reader, const char *name, const char *text);

/* Has the options free a text. It gives the text, or NULL if that is NULL or memory is out. */
char *keep_text(flag_reader *reader, char *text);

/* Gives the field that the flag fills. Its kind gives the type. */
void *flag_value(const cli_flag *flag, cli_options *options);

/* Reads the NULL-terminated arguments that follow the command's name. False is a usage error. Free the
 * options even then. */
bool options_parse(const cli_command *command, char **arguments, cli_options *options, samebits_error *error);
void options_free(cli_options *options);

/* This is the `check` of a command that takes only flags. */
bool has_no_argument(const cli_options *options, samebits_error *error);

/* Models and adapters are named after their file or folder, so that no reply shows a path. */
sb_text last_part(sb_text path);

/* Gives NULL for "none" and for an empty name. */
const char *program_or_none(const char *name);

void help_overview(void);
void help_command(const cli_command *command);

#endif
