#include "task/embed/embedder.h"

#include "base/memory.h"

#include <stdlib.h>

#define HOST_BATCH_ROWS 512U
#define MOST_BATCH_ROWS 32768U
#define GPU_BATCH_FLOATS                                                                                     \
    ((uint64_t)MOST_BATCH_ROWS * 768) /* of one layer's input; such a step takes about 1 GB */
#define LEAST_COMPILED_ROWS 64U

/* Even the shortest text takes a page of the cache, so a step has room for more pages than its rows fill. */
#define ROWS_PER_PAGE 16U

static uint32_t usual_batch_rows(const sb_model *model) {
    uint32_t rows = model->device->traits.wants_large_steps ? MOST_BATCH_ROWS : HOST_BATCH_ROWS;
    /* A feed-forward holds four floats for each of a layer's input. */
    const uint64_t width = SB_MAX(model->text.width, model->text.row_scores / 4);
    while (rows > HOST_BATCH_ROWS && rows * width > GPU_BATCH_FLOATS)
        rows /= 2;
    return rows;
}

sb_status sb_embedder_open(sb_embedder *embedder, sb_model *model, const samebits_embedder_options *options,
                           sb_error *error) {
    embedder->model = model;
    embedder->limit_was_chosen = options->max_tokens != 0;
    embedder->batch_rows =
        options->batch_rows ? SB_MIN(options->batch_rows, MOST_BATCH_ROWS) : usual_batch_rows(model);
    return sb_embedding_read(model->source, &model->text, options, &embedder->embedding, error);
}

void sb_embedder_close(sb_embedder *embedder) {
    sb_runner_release(&embedder->runner);
    free(embedder->pooled);
}

static size_t result_width(const sb_embedder *embedder) {
    return sb_buffer_of(&embedder->runner.program, embedder->results)->width;
}

static sb_status compile(sb_embedder *embedder, uint32_t rows, sb_error *error) {
    const sb_model *model = embedder->model;
    const uint32_t pages =
        SB_MAX(SB_DIVIDE_UP(rows, SB_BLOCK_KEYS), SB_MIN(rows, embedder->batch_rows) / ROWS_PER_PAGE);
    const sb_limits limits = {.rows = rows, .outputs = pages, .pages = pages, .page_entries = pages};
    sb_builder builder = sb_runner_record(&embedder->runner, &model->text.weights, limits, error);
    embedder->results = sb_embedding_record(&embedder->embedding, &model->text, &builder);
    free(embedder->pooled);
    embedder->pooled = NULL;
    SB_TRY(builder.status);
    SB_TRY_MEMORY(embedder->pooled = sb_allocate(pages, result_width(embedder) * sizeof(float), error));
    return sb_runner_compile(&embedder->runner, &model->loaded, &builder);
}

static uint32_t power_of_two_for(size_t rows) {
    uint32_t power = LEAST_COMPILED_ROWS;
    while (power < rows)
        power *= 2;
    return power;
}

/* Memory grows with the work, so one query does not pay for a full batch or the longest context. */
static sb_status make_room(sb_embedder *embedder, const samebits_embed_input *inputs, size_t count,
                           sb_error *error) {
    size_t total = 0, longest = 0;
    for (size_t i = 0; i < count; i++) {
        total += SB_MAX(inputs[i].token_count, ROWS_PER_PAGE);
        longest = SB_MAX(longest, inputs[i].token_count);
    }
    const uint32_t batch_rows = embedder->batch_rows;
    uint32_t rows = SB_MIN(power_of_two_for(SB_MIN(total, batch_rows)), batch_rows);
    if (longest > rows)
        rows = SB_MIN(power_of_two_for(longest), embedder->embedding.max_tokens);
    if (sb_runner_fits(&embedder->runner, (sb_limits){.rows = rows}))
        return SAMEBITS_OK;
    sb_status status = compile(embedder, rows, error);
    /* Smaller steps give the same bits, so a device that is short of memory gets those. */
    while (status == SAMEBITS_ERROR_MEMORY && rows / 2 >= SB_MAX(longest, HOST_BATCH_ROWS)) {
        rows /= 2;
        embedder->batch_rows = SB_MIN(embedder->batch_rows, rows);
        status = compile(embedder, rows, error);
    }
    return status;
}

static sb_status check_input(const sb_embedder *embedder, const samebits_embed_input *input, size_t index,
                             sb_error *error) {
    const sb_text_model *model = &embedder->model->text;
    if (input->token_count && !input->tokens)
        return SB_FAIL(error, ARGUMENT, "the tokens of input %zu must not be NULL", index);
    if (input->token_count > embedder->embedding.max_tokens)
        return SB_FAIL(error, ARGUMENT, "input %zu has %zu tokens but the limit is %u; shorten it", index,
                       input->token_count, embedder->embedding.max_tokens);
    if (input->second_start && model->token_types < 2)
        return SB_FAIL(error, ARGUMENT,
                       "input %zu has a second token type, which this model lacks; give one text", index);
    for (size_t i = 0; i < input->token_count; i++)
        if ((uint32_t)input->tokens[i] >= model->vocabulary)
            return SB_FAIL(error, ARGUMENT, "unknown token id %d at index %zu of input %zu; use ids 0 to %u",
                           input->tokens[i], i, index, model->vocabulary - 1);
    return SAMEBITS_OK;
}

/* Returns false if the step has no room for the text. A text longer than a batch gets a step of its own. */
static bool add_text(sb_embedder *embedder, const samebits_embed_input *input) {
    sb_runner *runner = &embedder->runner;
    sb_sequence_rows text = sb_whole_sequence((uint32_t)input->token_count);
    text.tokens = input->tokens;
    text.outputs = 1;
    text.second_start = (uint32_t)SB_MIN(input->second_start, text.rows);
    if (!text.rows)
        return true;
    if (runner->step.rows &&
        (runner->step.rows + text.rows > embedder->batch_rows || !sb_runner_has_room(runner, &text)))
        return false;
    sb_runner_add(runner, text);
    return true;
}

/* The inputs in [first, end). An empty one has no output. */
typedef struct text_step {
    size_t first, end;
    uint32_t outputs;
} text_step;

static text_step fill_step(sb_embedder *embedder, const samebits_embed_input *inputs, size_t first,
                           size_t count) {
    sb_runner_begin_step(&embedder->runner);
    size_t end = first;
    while (end < count && add_text(embedder, &inputs[end]))
        end++;
    return (text_step){first, end, embedder->runner.step.outputs};
}

/* Only fetching one step's results lies between its run and the next, since a GPU waits meanwhile. */
static sb_status turn_over(sb_embedder *embedder, const samebits_embed_input *inputs, text_step done,
                           text_step next, float *vectors, sb_error *error) {
    if (done.outputs)
        SB_TRY(sb_runner_read_packed(&embedder->runner, embedder->results, done.outputs, embedder->pooled,
                                     error));
    if (next.outputs)
        SB_TRY(sb_runner_run(&embedder->runner, 0, SB_LAST_OP, error));
    const size_t width = embedder->embedding.width;
    for (size_t i = done.first, output = 0; i < done.end; i++) {
        float *vector = vectors + i * width;
        if (!inputs[i].token_count)
            memset(vector, 0, width * sizeof *vector);
        else if (!sb_embedding_finish(&embedder->embedding,
                                      embedder->pooled + output++ * result_width(embedder), vector))
            return SB_FAIL(error, NUMERIC,
                           "%s: a text's result holds a NaN or an infinity; the weights may be damaged",
                           sb_source_path(embedder->model->source));
    }
    return SAMEBITS_OK;
}

sb_status sb_embedder_run(sb_embedder *embedder, const samebits_embed_input *inputs, size_t count,
                          float *vectors, sb_error *error) {
    for (size_t i = 0; i < count; i++)
        SB_TRY(check_input(embedder, &inputs[i], i, error));
    if (count)
        SB_TRY(make_room(embedder, inputs, count, error));
    for (text_step running = {0}; running.first < count;) {
        const text_step next = fill_step(embedder, inputs, running.end, count);
        SB_TRY(sb_source_vouch(embedder->model->source,
                               turn_over(embedder, inputs, running, next, vectors, error), error));
        running = next;
    }
    return SAMEBITS_OK;
}
