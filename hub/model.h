/* Which of a commit's files make up the model. A model goes by the name of the file that opens it, or by ""
 * if it is the whole folder. */
#ifndef SB_HUB_MODEL_H
#define SB_HUB_MODEL_H

#include "repository.h"

static inline bool hub_needs_weights(const hub_repository *repository) {
    return !(repository->options.flags & SAMEBITS_HUB_TOKENIZER_ONLY);
}

/* Gives the model among the listed files that the user named, or NULL. */
const char *hub_choose_model(const hub_repository *repository);

/* Gives the listed file with the vision tower of a GGUF model, or NULL. */
const char *hub_choose_mmproj(const hub_repository *repository, const char *model);

/* Whether the snapshot has some of the model's weights or, without `with_weights`, at least its tokenizer. */
bool hub_model_is_cached(const hub_repository *repository, const char *name, bool with_weights);

bool hub_download_model(const hub_repository *repository, const char *name);

/* Whether the files make a folder that the library could open. */
bool hub_is_model_folder(const hub_repository *repository);

/* Whether this is one of whisper.cpp's files, or a GGUF file that is no later shard. */
bool hub_starts_a_file(const char *name);

/* Whether a name is the model's file, or one of its shards. */
bool hub_is_part_of(const char *model, const char *name);

/* Whether a model of this type is opened by this file. */
bool hub_has_quant(const char *name, const char *quant);

#endif
