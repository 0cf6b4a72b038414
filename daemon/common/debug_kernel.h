#pragma once

#include "core/kernel/kernel.h"

/*
 * The real kernel. At the debug level, it logs each event that it opens or refuses, those of probes included.
 */
Kernel *debug_kernel(void);
