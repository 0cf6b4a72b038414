#include "core/kernel/kernel.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>

#include "core/base/duration.h"

int kernel_open_event(struct perf_event_attr *attr, const EventCode *code, Target target, int leader)
{
    attr->size = sizeof(*attr);
    attr->type = code->type;
    attr->config = code->config[0];
    attr->config1 = code->config[1];
    attr->config2 = code->config[2];
    attr->inherit = target.inherits;
    attr->inherit_thread = target.inherits && target.threads_only;
    attr->enable_on_exec = target.starts_at_exec && leader < 0;
    attr->pinned = !!(code->flags & EVENT_PINNED);
    attr->exclusive = !!(code->flags & EVENT_EXCLUSIVE);
    attr->exclude_user = !!(code->flags & EVENT_EXCLUDE_USER);
    attr->exclude_kernel = !!(code->flags & EVENT_EXCLUDE_KERNEL);
    attr->exclude_hv = !!(code->flags & EVENT_EXCLUDE_HYPERVISOR);
    attr->exclude_idle = !!(code->flags & EVENT_EXCLUDE_IDLE);
    attr->exclude_host = !!(code->flags & EVENT_EXCLUDE_HOST);
    attr->exclude_guest = !!(code->flags & EVENT_EXCLUDE_GUEST);

    int fd = (int)syscall(SYS_perf_event_open, attr, target.kind == TARGET_CPU ? -1 : target.id, target.cpu,
                          leader,
                          PERF_FLAG_FD_CLOEXEC | (target.kind == TARGET_CGROUP ? PERF_FLAG_PID_CGROUP : 0));
    return fd >= 0 ? fd : negative_errno();
}

static int linux_open(Kernel *kernel, const EventCode *code, Target target, int leader, bool enabled)
{
    struct perf_event_attr attr = {
        .read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        .disabled = !enabled,
    };

    if (code->flags & EVENT_SAMPLES_GROUP) {
        attr.sample_period = 16 * MILLISECOND;
        attr.sample_type = PERF_SAMPLE_READ;
    }
    return kernel_open_event(&attr, code, target, leader);
}

static ssize_t linux_read(Kernel *kernel, int fd, void *buffer, size_t size)
{
    ssize_t n = read(fd, buffer, size);
    return n < 0 ? negative_errno() : n;
}

static int linux_set_enabled(Kernel *kernel, int fd, bool enabled)
{
    return ioctl(fd, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0) < 0 ? negative_errno() : 0;
}

static int linux_identify(Kernel *kernel, int fd, uint64_t *id)
{
    return ioctl(fd, PERF_EVENT_IOC_ID, id) < 0 ? negative_errno() : 0;
}

static void linux_close(Kernel *kernel, int fd)
{
    close(fd);
}

static uint64_t linux_now(Kernel *kernel)
{
    return monotonic_now();
}

static void linux_sleep(Kernel *kernel, uint64_t duration)
{
    nanosleep(&(struct timespec){ (time_t)(duration / SECOND), (long)(duration % SECOND) }, NULL);
}

static int linux_read_cpu_times(Kernel *kernel, CpuTimes *times)
{
    return cpu_times_refresh(times, "/proc/stat", kernel->now(kernel));
}

Kernel linux_kernel = {
    .open = linux_open,
    .read = linux_read,
    .set_enabled = linux_set_enabled,
    .identify = linux_identify,
    .close = linux_close,
    .now = linux_now,
    .sleep = linux_sleep,
    .is_linux = true,
    .read_cpu_times = linux_read_cpu_times,
};

/* KVM's mediated vPMU refuses while a VM runs, and Apple's PMU always does. */
int kernel_open(Kernel *kernel, const EventCode *code, Target target, int leader, bool enabled)
{
    EventCode host_only = *code;

    int fd = kernel->open(kernel, code, target, leader, enabled);
    if (fd != -EOPNOTSUPP || (code->flags & (EVENT_EXCLUDE_GUEST | EVENT_EXCLUDE_HOST)))
        return fd;

    host_only.flags |= EVENT_EXCLUDE_GUEST;
    return kernel->open(kernel, &host_only, target, leader, enabled);
}

int kernel_open_group(Kernel *kernel, const EventCode *codes, size_t n, Target target, bool enabled, int *fds)
{
    uint32_t group_flags = 0;

    for (size_t i = 0; i < n; i++)
        group_flags |= codes[i].flags & EVENT_GROUP_FLAGS;

    for (size_t i = 0; i < n; i++) {
        EventCode code = codes[i];
        code.flags = i == 0 ? code.flags | group_flags : code.flags & ~(uint32_t)EVENT_GROUP_FLAGS;

        /* Members are enabled, and so follow their leader. */
        int fd = kernel_open(kernel, &code, target, i == 0 ? -1 : fds[0], enabled || i > 0);
        if (fd < 0) {
            kernel_close_group(kernel, fds, i);
            return fd;
        }
        fds[i] = fd;
    }
    return 0;
}

void kernel_close_group(Kernel *kernel, int *fds, size_t n)
{
    /* The leader goes last, or its members would be scheduled on their own for a moment. */
    while (n-- > 0) {
        if (fds[n] >= 0)
            kernel->close(kernel, fds[n]);
        fds[n] = -1;
    }
}

int kernel_try_target(Target target, uint32_t flags)
{
    EventCode nothing = { .type = PERF_TYPE_SOFTWARE, .flags = flags, .config = { PERF_COUNT_SW_DUMMY } };
    CLEANUP(closep) int fd = linux_kernel.open(&linux_kernel, &nothing, target, -1, false);

    return MIN(fd, 0);
}
