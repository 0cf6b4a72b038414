/* The names of block devices, and which one is busy. */
#pragma once

#include <sys/types.h>

#include "core/base/buffer.h"

enum { MOST_DISKS = 128 };

typedef struct Disk {
    dev_t device;
    char name[32];
    bool is_partition;
    bool is_stacked; /* on others, as with LVM or RAID */
    double busy;     /* as /proc/diskstats last had it */
} Disk;

/* It starts out zeroed. */
typedef struct Disks {
    Disk known[MOST_DISKS];
    size_t n;
    uint64_t named_at;
    bool knows_busiest; /* in this sample */
    dev_t busiest;
    Buffer text;
} Disks;

void disks_done(Disks *disks);
void disks_begin_sample(Disks *disks);

/* Such as "sda", for any of its partitions too; or the two numbers. Valid until the next call. */
const char *disks_name(Disks *disks, dev_t device);

/* Whether I/O for the first device can reach the second. */
bool disks_may_reach(Disks *disks, dev_t device, dev_t other);

/* The one that has done nearly all the work since this was last asked in another sample; or 0. */
dev_t disks_find_busiest(Disks *disks);

/* From a line that begins like "8:0"; or 0. */
dev_t device_of_line(const char *line);

/* From the number that the kernel uses within. */
dev_t device_from_kernel(uint32_t number);
