/* Runs golden jobs, and compares their hashes. */
#include "check/golden.h"

#include "base/memory.h"
#include "base/sizes.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static sb_status run_case(const sb_golden_job *job, sb_golden_run *run, uint32_t runs) {
    SB_TRY_MEMORY(run->memory = sb_allocate(1, job->memory_bytes, run->error));
    if (job->open)
        SB_TRY(job->open(run));
    for (uint32_t number = 1; number <= runs; number++) {
        run->hash = SB_CHECK_HASH_START;
        SB_TRY(job->run(run));
        if (run->hash != run->wanted->hash)
            return SB_FAIL(run->error, DEVICE,
                           "the hash is 0x%016" PRIx64 " and should be 0x%016" PRIx64 " in run %u", run->hash,
                           run->wanted->hash, number);
    }
    return SAMEBITS_OK;
}

static void close_run(const sb_golden_run *run) {
    if (run->speech)
        run->speech->close(run->speech_model);
    free(run->speech_settings);
    samebits_diffuser_close(run->diffuser);
    samebits_session_free(run->session);
    samebits_embedder_free(run->embedder);
    samebits_model_free(run->model);
    samebits_file_close(run->file);
    free(run->memory);
}

void sb_check_golden_job(sb_checker *checker, const sb_golden_job *job, const char *kind, uint32_t runs) {
    for (const sb_golden_case *wanted = job->cases; wanted < job->cases + job->case_count; wanted++) {
        char name[96];
        snprintf(name, sizeof name, "%s %s %s", kind, wanted->shape, wanted->type);
        if (!sb_check_job_wanted(checker, name))
            continue;
        sb_error error;
        sb_golden_run run = {
            .wanted = wanted, .checker = checker, .device = checker->device, .error = &error};
        const bool same = run_case(job, &run, runs) == SAMEBITS_OK;
        close_run(&run);
        sb_check_report(checker,
                        &(samebits_check_result){.name = name, .failure = same ? NULL : error.message});
    }
}

void sb_check_golden(sb_checker *checker) {
    static const sb_golden_job *const jobs[] = {&sb_golden_text, &sb_golden_parakeet, &sb_golden_whisper,
                                                &sb_golden_pictures, &sb_golden_vision};
    for (size_t i = 0; i < SB_COUNT(jobs); i++)
        sb_check_golden_job(checker, jobs[i], "golden", 1);
}
