/* Usage: exhaust JOB PATH DEVICE [FIRST]
 * Runs a job once for each of its allocations, and fails that one. The run must report a lack of memory or
 * give its usual result, and hold no memory or descriptor afterwards. The allocator is replaced for the whole
 * process, in glibc's way, so the libraries that we use fail too. */
#include "jobs.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define INTERPOSED __attribute__((visibility("default")))
#define MOST_DESCRIPTORS 64
#define MOST_REPORTS 20

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *memory);

static long attempts, doomed, held;

/* Set a breakpoint here to see who asked. */
static __attribute__((noinline)) bool refuse(void) {
    errno = ENOMEM;
    return true;
}

static bool fails(void) {
    return ++attempts == doomed && refuse();
}

static void *hold(void *memory) {
    held += memory != NULL;
    return memory;
}

INTERPOSED void *malloc(size_t size) {
    return fails() ? NULL : hold(__libc_malloc(size));
}

INTERPOSED void *calloc(size_t nmemb, size_t size) {
    return fails() ? NULL : hold(__libc_calloc(nmemb, size));
}

INTERPOSED void *aligned_alloc(size_t alignment, size_t size) {
    return fails() ? NULL : hold(__libc_memalign(alignment, size));
}

INTERPOSED void *realloc(void *ptr, size_t size) {
    if (!ptr)
        return malloc(size);
    return fails() ? NULL : __libc_realloc(ptr, size);
}

INTERPOSED void free(void *ptr) {
    held -= ptr != NULL;
    __libc_free(ptr);
}

INTERPOSED void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset) {
    void *pages = fails() ? MAP_FAILED : (void *)syscall(SYS_mmap, addr, len, prot, flags, fd, offset);
    held += pages != MAP_FAILED;
    return pages;
}

INTERPOSED int munmap(void *addr, size_t len) {
    held--;
    return (int)syscall(SYS_munmap, addr, len);
}

static long count_held(void) {
    long count = held;
    for (int descriptor = 0; descriptor < MOST_DESCRIPTORS; descriptor++)
        count += fcntl(descriptor, F_GETFD) != -1;
    return count;
}

static void report_crash(int number) {
    dprintf(STDERR_FILENO, "allocation %ld: crashed with signal %d\n", doomed, number);
    _exit(1);
}

static const char *judge(const job_outcome *outcome, uint64_t usual_hash, bool leaked) {
    if (leaked)
        return "leaked";
    if (outcome->status == SAMEBITS_OK)
        return outcome->hash == usual_hash ? NULL : "gave another result";
    return outcome->status == SAMEBITS_ERROR_MEMORY ? NULL : "blamed something else";
}

int main(int count, char **arguments) {
    if (count < 4) {
        fputs("usage: exhaust JOB PATH DEVICE [FIRST]\n", stderr);
        return 2;
    }
    /* The first run also fills the caches that libraries keep for good. */
    const job_outcome usual = run_job(arguments[1], arguments[2], arguments[3]);
    if (usual.status) {
        fprintf(stderr, "%s\n", usual.error.message);
        return 1;
    }
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = report_crash}, NULL);
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = report_crash}, NULL);
    int faults = 0;
    long errors = 0;
    for (doomed = count > 4 ? strtol(arguments[4], NULL, 10) : 1; faults < MOST_REPORTS; doomed++) {
        const long held_before = count_held();
        attempts = 0;
        const job_outcome outcome = run_job(arguments[1], arguments[2], arguments[3]);
        if (attempts < doomed)
            break;
        errors += outcome.status != SAMEBITS_OK;
        const char *fault = judge(&outcome, usual.hash, count_held() != held_before);
        if (fault)
            fprintf(stderr, "allocation %ld: %s: %s\n", doomed, fault, outcome.error.message);
        faults += fault != NULL;
    }
    doomed = 0;
    printf("%ld errors\n", errors);
    return faults != 0;
}
