/* The part of base/memory.h that asks the system for whole pages. */
#include "base/memory.h"
#include "base/sizes.h"

#include <sys/mman.h>
#include <unistd.h>

#define LEAST_DENSE_BYTES (4U << 20)

void *sb_allocate_pages(size_t bytes, sb_page_use use, sb_error *error) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (use == SB_PAGES_SPARSE ? MAP_NORESERVE : 0);
    void *pages = mmap(NULL, SB_MAX(bytes, 1), PROT_READ | PROT_WRITE, flags, -1, 0);
    if (pages == MAP_FAILED)
        return sb_out_of_memory((double)bytes, error);
#ifdef MADV_HUGEPAGE
    madvise(pages, bytes, use == SB_PAGES_DENSE ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
#endif
    return pages;
}

void sb_free_pages(void *pages, size_t bytes) {
    if (pages)
        munmap(pages, SB_MAX(bytes, 1));
}

static void advise(const void *start, size_t bytes, int advice) {
    const size_t lead = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)start - lead, bytes + lead, advice);
}

void sb_expect_dense(void *start, size_t bytes) {
#ifdef MADV_HUGEPAGE
    if (bytes >= LEAST_DENSE_BYTES)
        advise(start, bytes, MADV_HUGEPAGE);
#else
    (void)start;
    (void)bytes;
#endif
}

void sb_evict_mapped(const void *start, size_t bytes) {
    advise(start, bytes, MADV_DONTNEED);
}

void sb_prefetch_mapped(const void *start, size_t bytes) {
    advise(start, bytes, MADV_WILLNEED);
}
