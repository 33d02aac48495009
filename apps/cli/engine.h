/* The library's handles, which a command opens as its flags say. They are closed when it ends. */
#ifndef SB_CLI_ENGINE_H
#define SB_CLI_ENGINE_H

#include "cli/lora/loras.h"
#include "cli/vision/bitmaps.h"
#include "samebits/hub.h"

#define STRETCHING_FLAGS "--rope-scaling yarn --rope-scale X"

typedef struct cli_engine {
    const cli_options *options;
    samebits_error *error;
    double started; /* when the file was at hand: downloaded or synthesized, but not yet read */
    samebits_file *file;
    samebits_tokenizer *tokenizer;
    samebits_grammar *grammar;
    bitmap_list images;
    char *mmproj; /* the path of the one that came with the model from the hub */
    lora_list loras;
    int32_t *prompt;
    size_t prompt_length;
    bool takes_long_text; /* the prompt need not fit a context */
    samebits_device *device;
    samebits_model *model;
    samebits_model_info info;
    samebits_file *draft_file;
    samebits_model *draft_model;
    samebits_session *session;
    uint32_t context;
    samebits_embedder *embedder;
    samebits_embedder_info embedder_info;
    samebits_diffuser *diffuser;
} cli_engine;

/* Calls samebits_hub_resolve with these flags, and shows its progress and notices on standard error. */
bool resolve_model(const char *model, uint64_t flags, char **path, samebits_error *error);

/* Likewise calls samebits_hub_resolve_with_mmproj. */
bool resolve_with_mmproj(const char *model, uint64_t flags, char **path, char **mmproj,
                         samebits_error *error);

static inline bool takes_hub_mmproj(const cli_options *options) {
    return !options->loading.mmproj && !options->no_mmproj;
}

/* model_kind.c. Fails if the file is plainly for another command. */
bool check_model_kind(const char *command, const samebits_file *file, const char *path,
                      samebits_error *error);

/* The tokenizer is that of the file, so open the file first. */
bool engine_open_file(cli_engine *engine);
bool engine_open_tokenizer(cli_engine *engine);
bool engine_open_device(cli_engine *engine);
void engine_close(cli_engine *engine);

/* prompt.c. These check that a command has just one of -p and -f, or of those and --tokens. */
bool check_prompt(const cli_options *options, samebits_error *error);
bool check_prompt_or_ids(const cli_options *options, samebits_error *error);

/* Reads -p, -f or --tokens. `flags` are those of samebits_tokenizer_encode. */
bool engine_read_prompt(cli_engine *engine, uint32_t flags);
bool engine_load_model(cli_engine *engine);

/* Gives -c if that is set, and else `wanted`, up to the trained context. */
uint32_t engine_context_for(const cli_engine *engine, size_t wanted);

/* Whether some -c would hold this many tokens. */
bool engine_could_hold(const cli_engine *engine, size_t tokens);

/* Gives the value of --draft as a session takes it. */
uint32_t draft_tokens_of(const cli_options *options);

/* Replaces any earlier session, and adds -b, --dump and the flags of drafts to its options. */
bool engine_open_session(cli_engine *engine, samebits_session_options options);

/* `max_tokens` replaces --max-tokens, unless it is 0. */
bool engine_open_embedder(cli_engine *engine, uint32_t max_tokens);

/* A path may be hf:OWNER/NAME[/FILE]. It needs the device, and sets the options' size. */
bool engine_open_diffuser(cli_engine *engine, samebits_diffuser_options wanted);

/* Sets the request's size, and gives NULL after a failure. */
samebits_sequence *engine_submit(cli_engine *engine, samebits_request request);

/* Runs one step, and then reads the news of one sequence. */
bool engine_advance(cli_engine *engine, samebits_sequence *sequence, samebits_output *output);
bool engine_run_until_idle(cli_engine *engine);

/* Makes seeded ids within the vocabulary. */
void engine_invent_tokens(const cli_engine *engine, uint64_t seed, int32_t *tokens, size_t count);

/* The seed is short enough to be typed again. */
bool draw_seed(uint64_t *seed, samebits_error *error);

bool open_device(const cli_options *options, const char *name, samebits_device **device,
                 samebits_error *error);

#endif
