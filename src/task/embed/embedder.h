/* Packs whole texts into steps, with no padding, and reads back one vector for each. */
#ifndef SB_TASK_EMBED_EMBEDDER_H
#define SB_TASK_EMBED_EMBEDDER_H

#include "model/embedding.h"
#include "task/model.h"

typedef struct samebits_embedder {
    sb_model *model;
    sb_embedding embedding;
    bool limit_was_chosen; /* by the caller, which asks for longer texts to be cut */
    uint32_t batch_rows;
    sb_runner runner; /* grows with the work, up to `batch_rows` or the longest text */
    sb_id results;
    float *pooled; /* a step's results, which are finished while the next step runs */
} sb_embedder;

/* The embedder starts zeroed. Call sb_embedder_close even after a failure. */
sb_status sb_embedder_open(sb_embedder *embedder, sb_model *model, const samebits_embedder_options *options,
                           sb_error *error);
void sb_embedder_close(sb_embedder *embedder);

sb_status sb_embedder_run(sb_embedder *embedder, const samebits_embed_input *inputs, size_t count,
                          float *vectors, sb_error *error);

#endif
