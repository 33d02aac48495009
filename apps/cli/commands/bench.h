/* What the benchmarks of the kinds of model share. */
#ifndef SB_CLI_BENCH_H
#define SB_CLI_BENCH_H

#include "base/sizes.h"
#include "cli/engine.h"

#include <math.h>

/* Gives the median, and leaves the values sorted. */
double median_of(double *values, size_t count);

int64_t peak_resident_bytes(void);

typedef struct bench_field {
    const char *key;
    double value; /* NAN gives null */
} bench_field;

/* Prints one line of JSON, with what all reports have and then these fields. */
bool print_bench_json(const cli_engine *engine, const bench_field *fields, size_t count);

/* Seeded noise, and the options with which a speech model writes all the tokens that -n asks for. */
int16_t next_noise(uint32_t *random);
samebits_recording_options bench_recording_options(const cli_options *options);

bool bench_recording(cli_engine *engine);
bool bench_speech(cli_engine *engine);
bool bench_pictures(cli_engine *engine);
bool bench_vision(cli_engine *engine);

#endif
