/* Closing the last event of a tracepoint takes the kernel tens of milliseconds, so a thread does that for the
 * loop. */
#pragma once

#include "core/kernel/kernel.h"

/* Like the real kernel, of which there can be only one. For one thread's use. */
Kernel *closer_wrap_kernel(Kernel *real);
