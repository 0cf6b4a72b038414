/* systemd's descriptor store. What is in it stays open when we end, and is passed to the next process. */
#pragma once

#include "core/base/macro.h"

/* How many descriptors it takes, if systemd is there at all. */
size_t fd_store_capacity(void);

/* systemd gets copies. Without it, nothing happens. */
int fd_store_add(const char *name, const int *fds, size_t n);

/* The same, after removing all of that name. */
int fd_store_replace(const char *name, const int *fds, size_t n);
