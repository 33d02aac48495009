/* Runs FUZZ_JOB on FUZZ_MODEL, with the input in place of FUZZ_FILE. With FUZZ_OFFSET the input only covers
 * the bytes from there, so that no effort goes into weights. */
#include "../robustness/jobs.h"
#include "harness.h"

#include <fcntl.h>
#include <unistd.h>

static void run(void) {
    const job_outcome outcome = run_job(setting("FUZZ_JOB"), setting("FUZZ_MODEL"), "cpu");
    require_message(outcome.status, &outcome.error);
}

static void run_covered(int file, off_t offset, const uint8_t *bytes, size_t length) {
    uint8_t *original = malloc(length + 1);
    const ssize_t covered = pread(file, original, length, offset);
    require(covered >= 0 && pwrite(file, bytes, (size_t)covered, offset) == covered, "the file is changed");
    run();
    require(pwrite(file, original, (size_t)covered, offset) == covered, "the file is restored");
    free(original);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    const char *offset = getenv("FUZZ_OFFSET");
    const int file = open(setting("FUZZ_FILE"), O_RDWR);
    if (offset) {
        run_covered(file, strtol(offset, NULL, 10), bytes, length);
    } else {
        require(write(file, bytes, length) == (ssize_t)length && ftruncate(file, (off_t)length) == 0,
                "the file is written");
        run();
    }
    close(file);
    return 0;
}
