#include "core/host/drivers.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>

#include "core/base/hash.h"

static bool mediates(Sysfs *sysfs, const char *module)
{
    char text[8] = "";

    sysfs_read_text(sysfs, text, sizeof(text), "/sys/module/%s/parameters/enable_mediated_pmu", module);
    return text[0] == 'Y';
}

bool drivers_lend_pmu_to_guests(Sysfs *sysfs)
{
    return mediates(sysfs, "kvm_intel") || mediates(sysfs, "kvm_amd");
}

uint64_t drivers_fingerprint(Sysfs *sysfs)
{
    _Alignas(struct dirent64) char entries[8192];
    char path[PATH_MAX];
    ssize_t size;

    snprintf(path, sizeof(path), "%s/sys/bus/event_source/devices", sysfs->root);
    CLEANUP(closep) int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return 0;

    /* A sum, so that the order of the names is no matter. */
    uint64_t fingerprint = drivers_lend_pmu_to_guests(sysfs);
    while ((size = getdents64(directory, entries, sizeof(entries))) > 0)
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);

            fingerprint += hash_bytes(entry->d_name, strlen(entry->d_name));
            at += entry->d_reclen;
        }
    return size < 0 || sysfs->shortage < 0 ? 0 : fingerprint;
}
