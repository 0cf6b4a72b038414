/* The kernel for someone who may count their own tasks and nothing else, and perhaps only in user mode. */
#pragma once

#include "core/kernel/kernel.h"

typedef struct TaskKernel {
    Kernel kernel, *real;
    bool tasks_only; /* what the prober asks of a CPU is tried on the caller instead */
    bool user_only;  /* events leave out the kernel's share, as perf's do when it is refused */
} TaskKernel;

/* Finds out what the caller may do. With all privileges the result acts like the real one. */
TaskKernel task_kernel_make(Kernel *real);
