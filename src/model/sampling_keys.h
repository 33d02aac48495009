/* The sampling settings that a model states, under llama.cpp's general.sampling keys. No hash covers them. */
#ifndef SB_MODEL_SAMPLING_KEYS_H
#define SB_MODEL_SAMPLING_KEYS_H

#include "format/source.h"
#include "samebits/generation.h"
#include "samebits/model.h"

/* Adds to `keys` what a text model's folder states, also the settings that cannot be followed. Does nothing
 * for any other source. */
sb_status sb_import_sampling(const sb_source *source, sb_source *keys, sb_error *error);

/* Does what samebits_model_sampling does, for a file or a folder. */
sb_status sb_read_sampling(const sb_source *source, samebits_sampling *sampling, sb_error *error);

/* The caller frees the items, even after a failure. */
typedef struct sb_logit_biases {
    samebits_logit_bias *items;
    size_t count;
} sb_logit_biases;

/* Gives a bias that bans each token that the model suppresses. Only a lack of memory fails it: a damaged
 * config is for sb_read_sampling to report, since a receipt needs none. */
sb_status sb_read_suppressed(const sb_source *source, uint32_t vocabulary, sb_logit_biases *suppressed,
                             sb_error *error);

/* Gives the request's biases, and those of the suppressed tokens for which it has none. */
sb_status sb_join_biases(sb_logit_biases suppressed, const samebits_request *request, sb_logit_biases *joined,
                         sb_error *error);

#endif
