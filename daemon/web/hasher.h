/* bcrypt takes tens of milliseconds by design, so it has a thread of its own, and no scrape waits for it. */
#pragma once

#include "daemon/web/access.h"

/* Returns a socket. Each Attempt that is sent there is answered with a bool: whether the password matches the
 * hash. */
int hasher_start(void);
