/* touch-pages N: causes N page faults, by writing to that many fresh pages. */
#include <err.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Pages are given back in batches, so N costs no memory. A batch is too small to become a huge page. */
enum { BATCH = 256 };

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: touch-pages N");
    size_t pages = strtoul(argv[1], NULL, 10), page_size = sysconf(_SC_PAGESIZE), size = BATCH * page_size;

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
    return 0;
}
