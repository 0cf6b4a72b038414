#include "core/kernel/ring.h"

#include <sys/ioctl.h>
#include <sys/mman.h>

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

int ring_open(Ring *ring, const RingRequest *request)
{
    size_t size = page_size();

    while (size < request->size)
        size *= 2;
    struct perf_event_attr attr = {
        .sample_period = request->period,
        .sample_type = request->sample_type,
        .watermark = true,
        .wakeup_watermark = (uint32_t)(size / 2),
    };
    CLEANUP(closep) int fd = kernel_open_event(&attr, &request->code, request->target, -1);
    if (fd < 0)
        return fd;

    /* A writable mapping tells the kernel not to overwrite what has not been read. */
    int protection = request->overwrites ? PROT_READ : PROT_READ | PROT_WRITE;
    char *pages = mmap(NULL, page_size() + size, protection, MAP_SHARED, fd, 0);
    if (pages == MAP_FAILED)
        return errno == EPERM ? -ENOBUFS : negative_errno();
    *ring = (Ring){ steal_fd(&fd), (struct perf_event_mmap_page *)pages, pages + page_size(), size };
    return 0;
}

int ring_take_samples_of(const Ring *ring, int event)
{
    return ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 ? negative_errno() : 0;
}

void ring_close(Ring *ring)
{
    if (!ring->control)
        return;
    munmap(ring->control, page_size() + ring->size);
    close(ring->fd);
    *ring = (Ring){ 0 };
}

/* Only what goes round the end is copied. */
static const void *view(const Ring *ring, uint64_t position, size_t size, char *spare)
{
    size_t offset = (size_t)position & (ring->size - 1), before_end = ring->size - offset;

    if (size <= before_end)
        return ring->data + offset;
    memcpy(mempcpy(spare, ring->data + offset, before_end), ring->data, size - before_end);
    return spare;
}

int ring_drain(Ring *ring, RecordHandler *handle, void *context)
{
    uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE),
             tail = ring->control->data_tail;
    _Alignas(uint64_t) char spare[UINT16_MAX];
    struct perf_event_header header;
    int n = 0;

    for (; tail != head; tail += header.size, n++) {
        memcpy(&header, view(ring, tail, sizeof(header), spare), sizeof(header));
        if (head - tail > ring->size || header.size < sizeof(header) || header.size > head - tail) {
            n = -EBADMSG;
            break;
        }
        handle(context, &header, view(ring, tail + sizeof(header), header.size - sizeof(header), spare));
    }
    __atomic_store_n(&ring->control->data_tail, head, __ATOMIC_RELEASE);
    return n;
}
