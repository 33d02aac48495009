/* `rerank` orders texts by a cross-encoder's scores. */
#include "base/sizes.h"
#include "cli/commands.h"
#include "cli/embedding/stream.h"
#include "common/failure.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct scored_text {
    size_t index;
    float score;
} scored_text;

typedef struct ranking {
    samebits_error *error;
    scored_text *items;
    size_t count, capacity;
} ranking;

static bool take_score(void *context, const float *score) {
    ranking *list = context;
    if (!sb_reserve(&list->items, &list->capacity, list->count + 1, sizeof *list->items, list->error))
        return false;
    list->items[list->count] = (scored_text){list->count, *score};
    list->count++;
    return true;
}

static int best_first(const void *first, const void *second) {
    const scored_text *a = first, *b = second;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return SB_COMPARE(a->index, b->index);
}

static void print_ranking(const ranking *list, size_t most) {
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, best_first);
    putchar('[');
    for (size_t i = 0; i < list->count && i < most; i++)
        printf("%s{\"index\": %zu, \"score\": %.9g}", i ? ",\n " : "", list->items[i].index,
               list->items[i].score);
    puts("]");
}

static bool rank_texts(cli_engine *engine) {
    const cli_options *options = engine->options;
    if (!engine_load_model(engine) || !engine_open_embedder(engine, 0))
        return false;
    if (!engine->embedder_info.scores_pairs)
        return FAIL(engine->error, ARGUMENT, "%s is no cross-encoder; use one, or `samebits embed`",
                    options->model);
    ranking list = {.error = engine->error};
    const bool done = embed_texts(engine, options->prompt, take_score, &list);
    if (done)
        print_ranking(&list, options->top_n ? options->top_n : SIZE_MAX);
    free(list.items);
    return done;
}

static bool check_arguments(const cli_options *options, samebits_error *error) {
    if (!options->prompt || !options->prompt_file)
        return FAIL(error, ARGUMENT, "give the query with -p, and the texts, one a line, with -f");
    return check_framing(options, error);
}

const cli_command rerank_command = {.name = "rerank",
                                    .bit = FOR_RERANK,
                                    .run_on_model = rank_texts,
                                    .synopsis = "-m MODEL -p QUERY -f FILE",
                                    .summary = "Rank texts for a query, with a cross-encoder",
                                    .check = check_arguments};
