#include "daemon/common/debug_kernel.h"

#include <inttypes.h>

#include "daemon/common/log.h"

static int open_and_log(Kernel *kernel, const EventCode *code, Target target, int leader, bool enabled)
{
    Error what;

    int fd = linux_kernel.open(&linux_kernel, code, target, leader, enabled);
    error_format(&what, "type %" PRIu32 ", config %#" PRIx64 ",%#" PRIx64 ",%#" PRIx64 ", flags %#" PRIx32,
                 code->type, code->config[0], code->config[1], code->config[2], code->flags);
    if (target.kind == TARGET_TASK)
        error_append(&what, ", for thread %d", target.id);
    if (target.kind == TARGET_CGROUP)
        error_append(&what, ", for a cgroup");
    if (target.cpu >= 0)
        error_append(&what, ", on CPU %d", target.cpu);
    if (leader >= 0)
        error_append(&what, ", in the group of descriptor %d", leader);

    if (fd < 0)
        log_debug("the kernel refused %s: %s", what.message, strerror(-fd));
    else
        log_debug("opened %s as descriptor %d", what.message, fd);
    return fd;
}

Kernel *debug_kernel(void)
{
    static Kernel logging;

    if (!log_is_wanted(LOG_DEBUG))
        return &linux_kernel;
    if (!logging.open) { /* the first call comes before there is any other thread */
        logging = linux_kernel;
        logging.open = open_and_log;
    }
    return &logging;
}
