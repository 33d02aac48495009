/* The weights of a Hugging Face folder, under the names that it gives them. */
#ifndef SB_FORMAT_SAFETENSORS_H
#define SB_FORMAT_SAFETENSORS_H

#include "format/names.h"
#include "format/source.h"

typedef struct sb_safetensor {
    sb_tensor tensor;  /* only its name is set if the type is unsupported, which matters only if it is used */
    const char *dtype; /* as the file spells it */
    bool claimed;      /* for the caller */
} sb_safetensor;

/* Maps model.safetensors, or the shards that its index names, into the source. Adds an sb_safetensor to
 * `tensors` for each one found, and none to the source. */
sb_status sb_safetensors_read(sb_source *source, sb_names *tensors, sb_error *error);

/* Adds to the source, under their stored names, the tensors of STEM.safetensors or its shards in `folder`, or
 * without a folder those of the file at the source's path. */
sb_status sb_safetensors_add(sb_source *source, const char *folder, const char *stem, sb_error *error);

#endif
