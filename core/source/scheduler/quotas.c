#include <math.h>

#include "core/base/duration.h"
#include "core/source/scheduler/files.h"
#include "core/source/scheduler/limits.h"

/* In seconds. A throttling is booked when it ends, and so may have begun that long before the baseline. */
#define LONGEST_PERIOD 1.0

const ControllerCgroup *quota_read(ControllerCgroups *cgroups, const char *path)
{
    ControllerCgroup *cgroup = controller_cgroups_find_path(cgroups, path);
    if (!cgroup || cgroup->read_in == cgroups->sample)
        return cgroup;

    const CgroupMount *mount = registry_mount(cgroups->registry);
    double reading = cgroup_read_throttled(mount, path);
    bool continues = cgroup->quota.books.read_at != 0 && cgroup->read_in + 1 == cgroups->sample;
    cgroup->read_in = cgroups->sample;
    cgroup->quota.throttled = 0;

    if (isnan(reading))
        cgroup->quota.books = (KernelTime){ 0 };
    else if (continues)
        cgroup->quota.throttled =
            kernel_time_advance(&cgroup->quota.books, reading, monotonic_now(), count_possible_cpus());
    else
        cgroup->quota.books = (KernelTime){ reading, monotonic_now(), { LONGEST_PERIOD } };
    if (cgroup->quota.throttled > 0)
        cgroup->quota.cpus = cgroup_read_quota(mount, path);
    return cgroup;
}
