/* For LD_PRELOAD: keeps the Counts of glibc's heap in the file $ALLOCATION_COUNT. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void *real_malloc(size_t size) __asm__("__libc_malloc");
void *real_calloc(size_t n, size_t size) __asm__("__libc_calloc");
void *real_realloc(void *memory, size_t size) __asm__("__libc_realloc");
void *real_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");
void real_free(void *memory) __asm__("__libc_free");

typedef struct Counts {
    uint64_t allocations, bytes_in_use;
} Counts;

static Counts before_start, *counts = &before_start;

__attribute__((constructor)) static void map_counts(void)
{
    int fd = open(getenv("ALLOCATION_COUNT") ?: "", O_RDWR | O_CLOEXEC);
    void *shared =
        fd < 0 ? MAP_FAILED : mmap(NULL, sizeof(*counts), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (shared == MAP_FAILED)
        err(EXIT_FAILURE, "ALLOCATION_COUNT");
    counts = shared;
    *counts = before_start;
    close(fd);
}

static void *counted(void *memory)
{
    counts->allocations++;
    counts->bytes_in_use += malloc_usable_size(memory);
    return memory;
}

void *malloc(size_t size)
{
    return counted(real_malloc(size));
}

void *calloc(size_t nmemb, size_t size)
{
    return counted(real_calloc(nmemb, size));
}

void *realloc(void *ptr, size_t size)
{
    counts->bytes_in_use -= malloc_usable_size(ptr);
    return counted(real_realloc(ptr, size));
}

void free(void *ptr)
{
    counts->bytes_in_use -= malloc_usable_size(ptr);
    real_free(ptr);
}

void *memalign(size_t alignment, size_t size)
{
    return counted(real_memalign(alignment, size));
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return memalign(alignment, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    *memptr = memalign(alignment, size);
    return *memptr ? 0 : ENOMEM;
}
