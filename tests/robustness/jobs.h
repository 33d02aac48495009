/* Each job from its files to its result, through the public interface, with every handle freed after it. */
#ifndef TESTS_ROBUSTNESS_JOBS_H
#define TESTS_ROBUSTNESS_JOBS_H

#include "samebits.h"

typedef struct job_outcome {
    samebits_status status;
    samebits_error error;
    uint64_t hash; /* of all that the job computed */
} job_outcome;

/* The end of jobs.c lists the jobs. A path of the form @SHAPE is a synthetic model. Where PATH.lora and
 * PATH.mmproj exist, they are its adapter and its tower. `schema` reads PATH.schema, and `convert` writes
 * PATH.out. */
job_outcome run_job(const char *name, const char *path, const char *device);

/* The same, but the model is opened from these bytes, if the job opens a samebits_file. */
job_outcome run_job_in_memory(const char *name, const char *path, const void *bytes, size_t length,
                              const char *device);

#endif
