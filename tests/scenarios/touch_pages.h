#pragma once

#include <err.h>
#include <sys/mman.h>
#include <unistd.h>

/* Causes this many page faults, or ends the process. */
static inline void touch_pages(size_t pages)
{
    /* Pages are given back in batches, so many cost no memory. A batch is too small for a huge page. */
    enum { BATCH = 256 };
    size_t page_size = sysconf(_SC_PAGESIZE), size = BATCH * page_size;

    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        err(1, "mmap");
    /* Some kernels have smaller huge pages too. One that has none refuses this, which is as good. */
    (void)madvise(memory, size, MADV_NOHUGEPAGE);

    for (size_t i = 0; i < pages; i++) {
        if (i % BATCH == 0 && madvise(memory, size, MADV_DONTNEED) < 0)
            err(1, "madvise");
        memory[i % BATCH * page_size] = 1;
    }
    munmap(memory, size);
}
