/* What to do about a verdict. */
#include "core/base/text.h"
#include "core/diagnose/writer.h"
#include "core/frame/account_columns.h"

static bool is_mostly_own(const Diagnosis *diagnosis)
{
    Culprits culprits = diagnosis_culprits(diagnosis, diagnosis->verdict);
    double own = 0;

    for (size_t i = 0; i < culprits.n; i++)
        if (culprits.items[i].is_self)
            own += culprits.items[i].share;
    return own > 0.5;
}

static const char *advise_on_disk(const Diagnosis *diagnosis)
{
    if (diagnosis->io_limit.who)
        return "Raise or remove the I/O limit: IOWriteBandwidthMax= and its like in a systemd unit, or "
               "io.max.";
    if (is_mostly_own(diagnosis) || diagnosis_culprits(diagnosis, VERDICT_DISK).n == 0)
        return "Read, write or sync less often, or use a faster disk.";
    return "Move or limit what else uses that disk, or use a faster one.";
}

static const char *advise_on_memory(const Diagnosis *diagnosis)
{
    if (!diagnosis->memory_limit.who || text_equal(diagnosis->memory_limit.who, WHOLE_HOST))
        return "Free or add memory, or protect the service with MemoryLow=.";
    return "Raise the memory limit: MemoryMax= or MemoryHigh= in a systemd unit, or limits.memory in "
           "Kubernetes.";
}

const char *advise(const Diagnosis *diagnosis)
{
    switch (diagnosis->verdict) {
    case VERDICT_IDLE:
        if (!diagnosis->blind_spots.sleeps)
            return "If it should be busy, look at what it sleeps in and at those who give it work; or ask "
                   "again under load.";
        return "Look at what it waits for, such as disks, the network or locks; or ask again under load.";
    case VERDICT_THROTTLED:
        if (diagnosis->subject.kind == SUBJECT_PLACE && !diagnosis->quota.holder)
            return "Find the service with 'perfstatctl top --cgroups', and raise its quota.";
        return "Raise or remove the quota: CPUQuota= in a systemd unit, or limits.cpu in Kubernetes.";
    case VERDICT_STOLEN:
        return "Move this VM to a less crowded host, or give it dedicated CPUs.";
    case VERDICT_WAITING:
        if (is_mostly_own(diagnosis))
            return "It has more busy threads than CPUs. Give it more CPUs, or fewer threads.";
        if (diagnosis->subject.kind == SUBJECT_PLACE)
            return "It has more busy threads than CPUs. Move work to other hosts or to idle CPUs, or add "
                   "CPUs.";
        return "Move or limit what it waits for, or give it priority with CPUWeight= or a larger CPU "
               "request.";
    case VERDICT_INTERRUPTS:
        return "Steer the interrupts to other CPUs, with smp_affinity or rps_cpus, or move it off that CPU.";
    case VERDICT_DISK:
        return advise_on_disk(diagnosis);
    case VERDICT_MEMORY:
        return advise_on_memory(diagnosis);
    case VERDICT_LOCK:
        return "Hold the lock for less time, or split it.";
    case VERDICT_PEER:
        return "Ask the same of the other end, or let it do other work while it waits.";
    default:
        if (diagnosis->wall.hands_over && diagnosis->verdict == VERDICT_UNKNOWN)
            return "Take a thread dump, or ask the program which of its threads wait for a lock.";
        return diagnosis->blind_spots.too_brief ? "Let it run for longer." : NULL;
    }
}
