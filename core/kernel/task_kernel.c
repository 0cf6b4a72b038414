#include "core/kernel/task_kernel.h"

#include <linux/perf_event.h>
#include <sched.h>

#define OWN_TASK ((Target){ .cpu = -1, .kind = TARGET_TASK })
#define USER_MODE (EVENT_EXCLUDE_KERNEL | EVENT_EXCLUDE_HYPERVISOR)

/* In user mode these would count a false 0, so they are better refused. */
static bool needs_kernel_mode(const EventCode *code)
{
    enum { CGROUP_SWITCHES = 11 }; /* older headers lack it */

    if (code->type == PERF_TYPE_SOFTWARE &&
        (code->config[0] == PERF_COUNT_SW_CONTEXT_SWITCHES ||
         code->config[0] == PERF_COUNT_SW_CPU_MIGRATIONS || code->config[0] == CGROUP_SWITCHES))
        return true;
    return code->type == PERF_TYPE_TRACEPOINT || (code->flags & EVENT_EXCLUDE_USER);
}

static int open_as_allowed(Kernel *kernel, const EventCode *code, Target target, int leader, bool enabled)
{
    const TaskKernel *rights = (const TaskKernel *)kernel;
    EventCode allowed = *code;

    if (rights->user_only && !needs_kernel_mode(code))
        allowed.flags |= USER_MODE;

    /* A trial on a task gets only what CPUs leave over, unless it is pinned. */
    if (rights->tasks_only && target.kind == TARGET_CPU) {
        target = OWN_TASK;
        allowed.flags |= leader < 0 ? EVENT_PINNED : 0;
    }
    return rights->real->open(rights->real, &allowed, target, leader, enabled);
}

static bool is_forbidden(Target target, uint32_t flags)
{
    int r = kernel_try_target(target, flags);

    return r == -EACCES || r == -EPERM;
}

TaskKernel task_kernel_make(Kernel *real)
{
    TaskKernel made = {
        .kernel = *real,
        .real = real,
        .tasks_only = is_forbidden(ON_CPU(MAX(sched_getcpu(), 0)), USER_MODE),
        .user_only = is_forbidden(OWN_TASK, 0) && !is_forbidden(OWN_TASK, USER_MODE),
    };

    made.kernel.open = open_as_allowed;
    return made;
}
