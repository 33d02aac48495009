/* Model files. samebits.h gives the conventions. */
#ifndef SAMEBITS_FILE_H
#define SAMEBITS_FILE_H

#include "base.h"

typedef struct samebits_file samebits_file;

/* Maps a GGUF file or its first shard, a whisper.cpp file, a Hugging Face folder, or a part of an image
 * pipeline. A model's folder is shown with the keys and tensor names that it would have as GGUF, and a
 * pipeline's as its transformer. */
SAMEBITS_API samebits_status samebits_file_open(const char *path, samebits_file **file,
                                                samebits_error *error);

/* Opens the bytes of one such file, with the same hash and results. They are not copied and need no
 * alignment, and must stay unchanged until the file is closed. A model in shards or in a folder needs its
 * path. */
SAMEBITS_API samebits_status samebits_file_open_memory(const void *bytes, size_t length, samebits_file **file,
                                                       samebits_error *error);

/* Looks at the first bytes of a GGUF file or shard, which messages call `name`. It gives
 * SAMEBITS_ERROR_UNSUPPORTED for an encoding or a text model's architecture that this library cannot run, and
 * SAMEBITS_ERROR_FILE if the bytes hold no whole, sound header. */
SAMEBITS_API samebits_status samebits_file_check_header(const char *name, const void *bytes, size_t length,
                                                        samebits_error *error);

/* A model of a named shape with seeded random weights and no tokenizer, for benchmarks and tests. */
SAMEBITS_API samebits_status samebits_file_synthesize(const char *shape, const char *type, uint64_t seed,
                                                      samebits_file **file, samebits_error *error);
SAMEBITS_API void samebits_file_close(samebits_file *file);

/* The path lasts only for the call. Any status but SAMEBITS_OK ends the listing, which returns it. */
typedef samebits_status (*samebits_path_visitor)(void *context, const char *path, samebits_error *error);

/* Visits the files of the model at a path, in any order and without opening them: a file and its later
 * shards, or the weights and settings in a folder and in the folders just below it. It follows links, and
 * passes over what it cannot reach. */
SAMEBITS_API samebits_status samebits_file_list_paths(const char *path, samebits_path_visitor visit,
                                                      void *context, samebits_error *error);

typedef enum samebits_kind {
    SAMEBITS_KIND_UNKNOWN = 0,           /* loading it says why */
    SAMEBITS_KIND_TEXT = 1,              /* for a session */
    SAMEBITS_KIND_EMBEDDING = 2,         /* for an embedder */
    SAMEBITS_KIND_RERANKING = 3,         /* likewise; a cross-encoder */
    SAMEBITS_KIND_SPEECH = 4,            /* for a transcriber */
    SAMEBITS_KIND_IMAGE_TRANSFORMER = 5, /* these two are parts for a diffuser */
    SAMEBITS_KIND_IMAGE_VAE = 6
} samebits_kind;

/* The job that the file is made for. Whether it is sound shows only when it is loaded. */
SAMEBITS_API samebits_kind samebits_file_kind(const samebits_file *file);

/* Gives NULL past the last key. */
SAMEBITS_API const char *samebits_file_key(const samebits_file *file, size_t index);

/* Writes the value as one line of text, with long arrays shortened. Returns the length that it needs,
 * as snprintf does. */
SAMEBITS_API size_t samebits_file_value(const samebits_file *file, size_t index, char *text, size_t capacity);

typedef struct samebits_tensor_info {
    size_t size;
    const char *name;
    const char *encoding;
    uint32_t rank;
    uint64_t shape[4]; /* the length of a row first, as in GGUF */
    uint64_t bytes;
} samebits_tensor_info;

/* Returns false past the last tensor. */
SAMEBITS_API bool samebits_file_tensor(const samebits_file *file, size_t index, samebits_tensor_info *info);

typedef struct samebits_hash {
    char hex[65]; /* 64 lower-case digits, terminated */
} samebits_hash;

/* Names the weights, the tokenizer and the keys that decide results, whatever the path, shards and
 * alignment. Each call reads all weights, on `threads` threads or, for 0, on every core. */
SAMEBITS_API samebits_status samebits_file_hash(const samebits_file *file, uint32_t threads,
                                                samebits_hash *hash, samebits_error *error);

typedef struct samebits_convert_options {
    size_t size;
    /* "f16" (the default), "bf16", "q8_0", "q8_row", "q8_2f", "q6_k", "q5_k_m", "q4_k_m" or "q4_0" */
    const char *type;
    samebits_progress progress;
    void *progress_context;
    uint32_t threads; /* default: the cores that this process may use */
    /* Optional. "mmproj" writes a folder's vision tower in place of its text model. */
    const char *part;
} samebits_convert_options;

/* Writes a GGUF file, whole or not at all, with the same bytes on every machine. */
SAMEBITS_API samebits_status samebits_convert(const samebits_file *file, const char *output_path,
                                              const samebits_convert_options *options, samebits_error *error);

#endif
