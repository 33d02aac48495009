#include "commands.h"
#include "generation.h"

static bool continue_text(cli_engine *engine) {
    if (!engine_open_tokenizer(engine) || !engine_read_prompt(engine, 0) || !engine_load_model(engine))
        return false;
    const uint32_t context = engine_context_for(engine, generation_room(engine, engine->prompt_length));
    generation state = {0};
    if (!engine_open_session(engine, (samebits_session_options){.context = context}) ||
        !generate(engine, &state, engine->prompt, engine->prompt_length))
        return false;
    if (state.output.finish == SAMEBITS_FINISH_CONTEXT)
        fprintf(stderr, "stopped: the context of %u tokens is full%s\n", context,
                context_advice(engine, (size_t)context + 1));
    return true;
}

bool command_run(const cli_options *options, samebits_error *error) {
    return with_engine(options, continue_text, error);
}
