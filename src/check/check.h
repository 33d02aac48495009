/* The checks that compare a back end with the scalar one. */
#ifndef SB_CHECK_CHECK_H
#define SB_CHECK_CHECK_H

#include "program/backend.h"

typedef struct sb_checker {
    sb_device *device;
    sb_device *scalar;
    samebits_check_options options;
    uint32_t matched; /* by the filter, in any shard */
    uint32_t cases;
    uint32_t failures;
    char first_failure[128];
} sb_checker;

/* These say whether a small case, or a whole job, passes the filter and falls to this shard. */
bool sb_check_wanted(sb_checker *checker, const char *name);
bool sb_check_job_wanted(sb_checker *checker, const char *name);

void sb_check_report(sb_checker *checker, const samebits_check_result *result);

/* The checks' hash is FNV-1a. */
#define SB_CHECK_HASH_START 0xcbf29ce484222325U
uint64_t sb_check_hash(uint64_t hash, const void *data, size_t bytes);

void sb_check_gather(sb_checker *checker);
void sb_check_matmul(sb_checker *checker);
void sb_check_attention(sb_checker *checker);
void sb_check_norm(sb_checker *checker);
void sb_check_experts(sb_checker *checker);
void sb_check_delta(sb_checker *checker);
void sb_check_streams(sb_checker *checker);
void sb_check_sparse(sb_checker *checker);
void sb_check_pool(sb_checker *checker);
void sb_check_argmax(sb_checker *checker);
void sb_check_draws(sb_checker *checker);
void sb_check_pictures(sb_checker *checker);
void sb_check_encoders(sb_checker *checker);
void sb_check_large_steps(sb_checker *checker);
void sb_check_golden(sb_checker *checker);
void sb_check_full_size(sb_checker *checker);
void sb_check_coverage(sb_checker *checker);
void sb_check_peaks(sb_checker *checker);
void sb_check_timings(sb_checker *checker);

#endif
