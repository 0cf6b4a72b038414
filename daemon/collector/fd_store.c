#include "daemon/collector/fd_store.h"

#include <stdio.h>
#include <systemd/sd-daemon.h>

#include "core/base/text.h"

enum {
    DEFAULT_CAPACITY = 2048, /* the unit's FileDescriptorStoreMax= */
    MOST_STORED = 14000,     /* their names go into one variable, which the kernel limits to 128 KiB */
    MOST_IN_MESSAGE = 250,   /* the kernel takes 253 */
};

size_t fd_store_capacity(void)
{
    uint64_t capacity = DEFAULT_CAPACITY;

    text_to_u64(getenv("FDSTORE") ?: "", &capacity);
    return (size_t)MIN(capacity, MOST_STORED);
}

int fd_store_add(const char *name, const int *fds, size_t n)
{
    char message[64];

    /* A counter is always "hung up" to poll(), which would make systemd drop it at once. */
    snprintf(message, sizeof(message), "FDSTORE=1\nFDNAME=%s\nFDPOLL=0", name);
    for (size_t i = 0; i < n; i += MOST_IN_MESSAGE) {
        int r = sd_pid_notify_with_fds(0, false, message, fds + i, (unsigned)MIN(n - i, MOST_IN_MESSAGE));
        if (r < 0)
            return r;
    }
    return 0;
}

int fd_store_replace(const char *name, const int *fds, size_t n)
{
    char message[64];

    snprintf(message, sizeof(message), "FDSTOREREMOVE=1\nFDNAME=%s", name);
    int r = sd_notify(false, message);
    if (r < 0)
        return r;
    return fd_store_add(name, fds, n);
}
