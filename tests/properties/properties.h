/* A round draws a job, runs it plainly on the scalar back end, and then under drawn conditions. */
#ifndef PROPERTIES_H
#define PROPERTIES_H

#include "base/sizes.h"
#include "program/backend.h"
#include "quant/random.h"

/* One run of a job. A job computes nothing with floats itself, since it runs in a drawn FPU mode. */
typedef struct trial {
    sb_random content;     /* decides the model and the inputs, and is the same in each run of a round */
    sb_random arrangement; /* decides what must change no bit */
    bool has_experts;      /* the job must draw a model with experts, and the device give some to the CPU */
    bool plain;            /* default options, and one input at a time */
    sb_device *device;
    uint64_t hash;
    char story[768]; /* what was drawn, for a report */
    sb_error *error;
} trial;

typedef sb_status job(trial *run);
job generate_text, embed_texts, transcribe_whisper, transcribe_parakeet, draw_pictures, multiply_rows;

/* ---- draw.c ---- */

uint32_t between(sb_random *random, uint32_t least, uint32_t most);
bool one_in(sb_random *random, uint32_t cases);
#define PICK(random, choices) (choices)[sb_random_below(random, SB_COUNT(choices))]

/* A multiple of `unit`. Small ones are likelier, and so are those next to a power of two. */
uint32_t draw_size(sb_random *random, uint32_t unit, uint32_t most);

/* From the arrangement, or 0 (the default) in a plain run. */
uint32_t draw_option(trial *run, const char *name, uint32_t most);
bool draw_switch(trial *run, const char *name);

const sb_encoding *draw_encoding(sb_random *random);
void draw_tokens(sb_random *random, int32_t *tokens, size_t count, uint32_t vocabulary);

/* Bell-shaped with a deviation of 2^exponent, but for some subnormals. */
void draw_floats(sb_random *random, float *values, size_t count, int exponent);

void tell(trial *run, const char *format, ...) __attribute__((format(printf, 2, 3)));
void absorb(uint64_t *hash, const void *bytes, size_t length);

/* ---- conditions.c ---- */

/* Opens the named device in a drawn way, or scalar for a plain run, and runs the job on it. */
sb_status run_under_conditions(job *work, const char *device, trial *run);

#endif
