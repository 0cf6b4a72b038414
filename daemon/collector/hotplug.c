#include "daemon/collector/hotplug.h"

#include <fcntl.h>

#include "core/base/hash.h"

Hotplug hotplug_open(void)
{
    return (Hotplug){ .fd = open("/sys/devices/system/cpu/online", O_RDONLY | O_CLOEXEC) };
}

void hotplug_close(Hotplug *hotplug)
{
    closep(&hotplug->fd);
}

bool hotplug_differs(Hotplug *hotplug, const CpuSet *planned)
{
    char list[4096];
    CpuSet online;

    if (hotplug->fd < 0)
        *hotplug = hotplug_open();
    ssize_t length = pread(hotplug->fd, list, sizeof(list) - 1, 0);
    if (length <= 0)
        return false;
    uint64_t hash = hash_bytes(list, (size_t)length);
    if (hash == hotplug->agreed)
        return false;

    list[length] = '\0';
    if (cpu_set_parse(&online, list) == 0 && !cpu_set_equal(&online, planned))
        return true;
    hotplug->agreed = hash;
    return false;
}

void hotplug_forget(Hotplug *hotplug)
{
    hotplug->agreed = 0;
}
