/* `embed` writes vectors as JSON or as a NumPy array. */
#include "cli/commands.h"
#include "cli/embedding/stream.h"
#include "cli/npy.h"
#include "common/failure.h"

#include <string.h>
#include <strings.h>

typedef enum vector_format { FORMAT_NPY, FORMAT_JSON, FORMAT_UNKNOWN } vector_format;

typedef struct vector_writer {
    cli_engine *engine;
    npy_file array;
    sb_output text; /* without a stream, JSON goes to standard output */
    bool started;
} vector_writer;

/* A name without an ending, such as /dev/stdout, gets NumPy's format. */
static vector_format format_of(const char *path) {
    const char *ending = strrchr(sb_file_name(path), '.');
    if (!ending || !strcasecmp(ending, ".npy"))
        return FORMAT_NPY;
    return strcasecmp(ending, ".json") ? FORMAT_UNKNOWN : FORMAT_JSON;
}

static bool save_vector(void *context, const float *vector) {
    vector_writer *writer = context;
    return npy_append(&writer->array, vector, writer->engine->error);
}

static FILE *text_stream(const vector_writer *writer) {
    return writer->text.stream ? writer->text.stream : stdout;
}

/* Nine digits bring back the same float. */
static bool print_vector(void *context, const float *vector) {
    vector_writer *writer = context;
    FILE *out = text_stream(writer);
    fputs(writer->started ? ",\n [" : "[[", out);
    writer->started = true;
    for (uint32_t i = 0; i < writer->engine->embedder_info.width; i++)
        fprintf(out, i ? ", %.9g" : "%.9g", vector[i]);
    fputc(']', out);
    return !writer->text.stream || !ferror(out) || cannot_write(&writer->text, writer->engine->error);
}

static bool print_vectors(vector_writer *writer) {
    if (!embed_texts(writer->engine, NULL, print_vector, writer))
        return false;
    fputs(writer->started ? "]\n" : "[]\n", text_stream(writer));
    return true;
}

static bool save_json(vector_writer *writer, const char *path) {
    samebits_error *error = writer->engine->error;
    return open_output(&writer->text, path, error) &&
           close_output(&writer->text, print_vectors(writer), error);
}

static bool save_array(vector_writer *writer, const char *path) {
    cli_engine *engine = writer->engine;
    const bool done =
        npy_create(&writer->array, path, NPY_UNKNOWN_ROWS, engine->embedder_info.width, engine->error) &&
        embed_texts(engine, NULL, save_vector, writer);
    return npy_close(&writer->array, done, engine->error);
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
    if (!path)
        return print_vectors(&writer);
    return format_of(path) == FORMAT_JSON ? save_json(&writer, path) : save_array(&writer, path);
}

static bool check_arguments(const cli_options *options, samebits_error *error) {
    if (options->output && format_of(options->output) == FORMAT_UNKNOWN)
        return FAIL(error, ARGUMENT, "%s: the name's ending chooses the format; use .npy or .json",
                    options->output);
    return check_prompt(options, error) && check_framing(options, error);
}

const cli_command embed_command = {.name = "embed",
                                   .bit = FOR_EMBED,
                                   .run_on_model = write_vectors,
                                   .synopsis = "-m MODEL (-p TEXT | -f FILE) [-o OUT.npy|OUT.json]",
                                   .summary = "Turn texts into vectors",
                                   .check = check_arguments};
