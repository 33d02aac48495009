/* Whole runs of seeded models, whose hashes every back end must give. When the arithmetic changes, raise
 * SB_NUMERICS_VERSION and run scripts/refresh_golden.py. */
#ifndef SB_CHECK_GOLDEN_H
#define SB_CHECK_GOLDEN_H

#include "check/check.h"
#include "model/speech_family.h"
#include "samebits.h"

typedef struct sb_golden_case {
    const char *shape;
    const char *type;
    uint64_t hash;
    const void *sizes; /* optional, and of the job's own type */
} sb_golden_case;

/* One case on one device. It owns whatever the job stores from `file` on, and frees that even after a
 * failure. */
typedef struct sb_golden_run {
    const sb_golden_case *wanted;
    sb_checker *checker;
    sb_device *device;
    sb_error *error;
    uint64_t hash;

    samebits_file *file;
    samebits_model *model;
    samebits_session *session;
    samebits_embedder *embedder;
    samebits_diffuser *diffuser;
    const sb_speech_family *speech;
    void *speech_model, *speech_settings;
    void *memory; /* the job's `memory_bytes`, which start as zeros */
} sb_golden_run;

/* `open` is optional. `run` adds the results to the hash, and may be called again, with the same outcome. */
typedef struct sb_golden_job {
    const sb_golden_case *cases;
    size_t case_count;
    sb_status (*open)(sb_golden_run *run);
    sb_status (*run)(sb_golden_run *run);
    size_t memory_bytes;
} sb_golden_job;

extern const sb_golden_job sb_golden_text, sb_golden_parakeet, sb_golden_whisper, sb_golden_pictures,
    sb_golden_vision;
extern const sb_golden_job sb_full_size_generation, sb_full_size_embedding, sb_full_size_speech,
    sb_full_size_pictures, sb_full_size_products, sb_full_size_vision;

/* Names each case after `kind`, its shape and its type, and runs it so many times. */
void sb_check_golden_job(sb_checker *checker, const sb_golden_job *job, const char *kind, uint32_t runs);

static inline void sb_golden_add(sb_golden_run *run, const void *data, size_t bytes) {
    run->hash = sb_check_hash(run->hash, data, bytes);
}

/* A hash of all the logits that a request's callback gets. */
typedef struct sb_logits_hash {
    uint32_t vocabulary;
    uint64_t hash;
} sb_logits_hash;

bool sb_hash_logits(void *logits_hash, size_t position, const float *logits);

/* Opens the run's file as its speech model. */
sb_status sb_golden_open_speech(sb_golden_run *run, uint32_t most_windows);

/* Transcribes the windows with the run's speech model, and adds each result. */
sb_status sb_golden_transcribe(sb_golden_run *run, sb_speech_window *windows, uint32_t count);

/* Makes the picture with the run's diffuser, and adds each stage's result and the pixels. */
sb_status sb_golden_paint(sb_golden_run *run, samebits_picture_request request);

/* Loads the run's file as its model, with the q8 cache if the name of its shape starts with this. */
#define SB_NARROW_CASE "q8-cache-"
sb_status sb_golden_load(sb_golden_run *run);

/* Gives a model that has no session one more adapter, of seeded random weights. */
sb_status sb_check_add_lora(samebits_model *model, uint32_t rank, float scale, sb_error *error);

#endif
