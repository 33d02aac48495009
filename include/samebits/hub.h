/* Models on the Hugging Face hub. This is a library of its own, libsamebits-hub, so that only the programs
 * that download need libcurl. samebits.h gives the conventions, but does not include this header. */
#ifndef SAMEBITS_HUB_H
#define SAMEBITS_HUB_H

#include "base.h"

/* Tells how many bytes of a file have been fetched or checked; `total` is 0 if the hub did not say. `file` is
 * NULL between files and during waits. Calls come from one to ten times a second, and at each file's end.
 * Returning false cancels the work, which a later call resumes. */
typedef bool (*samebits_hub_progress)(void *context, const char *file, uint64_t done, uint64_t total);

/* Gets one line for the user, such as why there is a wait, or which damaged file was replaced. */
typedef void (*samebits_hub_notice)(void *context, const char *line);

enum {
    SAMEBITS_HUB_TOKENIZER_ONLY = 1, /* fetch none of a folder's weights */
    SAMEBITS_HUB_NO_TRANSFORMER = 2, /* these three leave out a part of an image pipeline */
    SAMEBITS_HUB_NO_TEXT_ENCODER = 4,
    SAMEBITS_HUB_NO_VAE = 8,
    SAMEBITS_HUB_UPDATE = 16,      /* move to the revision's newest commit, and replace damaged files */
    SAMEBITS_HUB_USUAL_QUANT = 32, /* of several GGUF files, take Q4_K_M or else Q8_0, as llama.cpp does */
    SAMEBITS_HUB_LORA = 64         /* of a folder, fetch PEFT's adapter and no model */
};

typedef struct samebits_hub_options {
    size_t size;
    uint64_t flags; /* any of SAMEBITS_HUB_... */
    samebits_hub_progress progress;
    samebits_hub_notice notice;
    void *context; /* for both callbacks, which run on the calling thread */
    /* A PEM file of the authorities to trust, unless the environment names one. Default: libcurl's. */
    const char *certificates;
} samebits_hub_options;

/* Gives the local path of hf:OWNER/NAME[@REVISION][/FILE or :QUANT], for samebits_free, after fetching what
 * the cache lacks. A cached model stays at its commit. A name without "hf:" is a path already, and is copied.
 * It follows huggingface_hub's environment variables. Any threads and processes may call it at once. */
SAMEBITS_API samebits_status samebits_hub_resolve(const char *model, const samebits_hub_options *options,
                                                  char **path, samebits_error *error);

/* Does the same, and also fetches the vision tower that the commit has beside a GGUF model. `mmproj` is for
 * samebits_free and samebits_model_options. It is NULL if there is none, or if it cannot be fetched, which is
 * a notice unless this is an update. */
SAMEBITS_API samebits_status samebits_hub_resolve_with_mmproj(const char *model,
                                                              const samebits_hub_options *options,
                                                              char **path, char **mmproj,
                                                              samebits_error *error);

/* A folder or a file of weights in the cache. It lasts until the visit returns. */
typedef struct samebits_hub_entry {
    size_t size;
    const char *name;   /* an hf: name, with its commit unless `main` gives that one */
    const char *commit; /* empty for a repository that has only an unfinished download */
    const char *path;
    uint64_t bytes; /* a blob that two entries share counts in both */
} samebits_hub_entry;

typedef void (*samebits_hub_visitor)(void *context, const samebits_hub_entry *entry);

/* Visits the cache's models in any order, without a request. */
SAMEBITS_API samebits_status samebits_hub_list(samebits_hub_visitor visit, void *context,
                                               samebits_error *error);

/* Deletes what an hf: name covers from the cache: without a revision, that is in every commit. Blobs that
 * another file uses stay, and no link is followed. A name that covers nothing is an error. */
SAMEBITS_API samebits_status samebits_hub_remove(const char *model, uint64_t *freed_bytes,
                                                 samebits_error *error);

#endif
