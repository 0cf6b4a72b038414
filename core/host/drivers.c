#include "core/host/drivers.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>

#include "core/base/file.h"
#include "core/base/hash.h"

static bool mediates(const char *root, const char *module)
{
    char text[8] = "";

    file_read_text(text, sizeof(text), "%s/sys/module/%s/parameters/enable_mediated_pmu", root, module);
    return text[0] == 'Y';
}

bool drivers_lend_pmu_to_guests(const char *root)
{
    return mediates(root, "kvm_intel") || mediates(root, "kvm_amd");
}

uint64_t drivers_fingerprint(const char *root)
{
    _Alignas(struct dirent64) char entries[8192];
    char path[PATH_MAX];
    ssize_t size;

    snprintf(path, sizeof(path), "%s/sys/bus/event_source/devices", root);
    CLEANUP(closep) int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return 0;

    /* A sum, so that the order of the names is no matter. */
    uint64_t fingerprint = drivers_lend_pmu_to_guests(root);
    while ((size = getdents64(directory, entries, sizeof(entries))) > 0)
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);

            fingerprint += hash_bytes(entry->d_name, strlen(entry->d_name));
            at += entry->d_reclen;
        }
    return size < 0 ? 0 : fingerprint;
}
