#include "commands.h"
#include "embedding.h"
#include "failure.h"
#include "npy.h"

typedef struct vector_writer {
    cli_engine *engine;
    npy_file file;
    bool started;
} vector_writer;

static bool save_vector(void *context, const float *vector) {
    vector_writer *writer = context;
    return npy_append(&writer->file, vector, writer->engine->error);
}

/* Nine digits bring back the same float. */
static bool print_vector(void *context, const float *vector) {
    vector_writer *writer = context;
    fputs(writer->started ? ",\n [" : "[[", stdout);
    writer->started = true;
    for (uint32_t i = 0; i < writer->engine->embedder_info.width; i++)
        printf(i ? ", %.9g" : "%.9g", vector[i]);
    putchar(']');
    return true;
}

static bool write_vectors(cli_engine *engine) {
    if (!engine_load_model(engine) || !engine_open_embedder(engine, 0))
        return false;
    if (engine->embedder_info.scores_pairs)
        return FAIL(engine->error, ARGUMENT,
                    "%s is a cross-encoder, which scores pairs; use `samebits rerank`",
                    engine->options->model);
    const char *path = engine->options->output;
    vector_writer writer = {.engine = engine};
    if (!path) {
        if (!embed_texts(engine, NULL, print_vector, &writer))
            return false;
        puts(writer.started ? "]" : "[]");
        return true;
    }
    const bool done =
        npy_create(&writer.file, path, NPY_UNKNOWN_ROWS, engine->embedder_info.width, engine->error) &&
        embed_texts(engine, NULL, save_vector, &writer) && npy_commit(&writer.file, engine->error);
    npy_discard(&writer.file);
    return done;
}

static bool run_embed(const cli_options *options, samebits_error *error) {
    return with_engine(options, write_vectors, error);
}

static bool check_arguments(const cli_options *options, samebits_error *error) {
    return check_prompt(options, error) && check_prefix(options, error);
}

const cli_command embed_command = {.name = "embed",
                                   .bit = FOR_EMBED,
                                   .run = run_embed,
                                   .synopsis = "-m MODEL (-p TEXT | -f FILE) [-o OUT.npy]",
                                   .summary = "Turn texts into vectors",
                                   .check = check_arguments};
