/* The words for a verdict, and for the evidence of each cause. */
#include "core/base/text.h"
#include "core/diagnose/writer.h"
#include "core/frame/account_columns.h"

#define OF_WANTED "of the time that it wants to run"

#define OTHER_QUOTAS_MATTER 0.1 /* from this share of the throttling on */
#define WORTH_A_MENTION 0.005   /* of the wall time */
#define MOSTLY 0.5

static void write_title(Writer *writer)
{
    const Subject *subject = &writer->diagnosis->subject;
    Buffer *out = &writer->text;

    if (writer->wording.title)
        buffer_add(out, writer->wording.title);
    else if (subject->kind == SUBJECT_CGROUP)
        buffer_add(out, subject->name);
    else if (subject->kind == SUBJECT_PROCESS)
        buffer_printf(out, "Process %d (%s)", subject->pid, subject->name);
    else if (subject->kind == SUBJECT_THREAD)
        buffer_printf(out, "Thread %d (%s)", subject->tid, subject->name);
    else if (subject->place.scope == SCOPE_SYSTEM)
        buffer_add(out, "The host");
    else
        buffer_printf(out, "The %s %d", subject_scope(subject), subject_id(subject));
}

static void write_stall(Writer *writer, const char *words)
{
    const Diagnosis *diagnosis = writer->diagnosis;

    buffer_printf(&writer->text, " is held up by %s, %.0f%% of the time.", words,
                  100 * diagnosis->wall.shares[diagnosis->verdict]);
}

void write_verdict(Writer *writer)
{
    const Diagnosis *diagnosis = writer->diagnosis;
    const Demand *demand = &diagnosis->demand;
    Buffer *out = &writer->text;

    write_title(writer);
    switch (diagnosis->verdict) {
    case VERDICT_IDLE:
        if (diagnosis->wall.is_known && diagnosis->subject.kind != SUBJECT_PLACE)
            buffer_printf(out, " is idle: it sleeps %.0f%% of the time.",
                          100 * diagnosis->wall.shares[VERDICT_IDLE]);
        else
            buffer_add(out, " is idle, so the CPU is not what makes it slow.");
        break;
    case VERDICT_THROTTLED:
        buffer_printf(out, " is throttled by a CPU quota, %.0f%% " OF_WANTED ".", 100 * demand->throttled);
        break;
    case VERDICT_STOLEN:
        buffer_printf(out, " has its CPU stolen by the hypervisor, %.0f%% " OF_WANTED ".",
                      100 * demand->stolen);
        break;
    case VERDICT_WAITING:
        buffer_printf(out, " is waiting for a CPU, %.0f%% " OF_WANTED ".", 100 * demand->waiting);
        break;
    case VERDICT_INTERRUPTS:
        write_stall(writer, "interrupts");
        break;
    case VERDICT_DISK:
        write_stall(writer, "a disk");
        break;
    case VERDICT_MEMORY:
        write_stall(writer, "a lack of memory");
        break;
    case VERDICT_LOCK:
        write_stall(writer, "a lock");
        break;
    case VERDICT_PEER:
        write_stall(writer, "a peer");
        break;
    case VERDICT_RUNNING:
        buffer_printf(out, " gets its CPU, and is busy with its own work on %.2f CPUs.",
                      demand->cpus * demand->running);
        break;
    case VERDICT_BOTTLENECK:
        if (isnan(demand->cpus))
            buffer_add(out, " has a bottleneck on the CPU.");
        else
            buffer_add(out, " gets its CPU, and has a bottleneck there.");
        break;
    default:
        if (diagnosis->blind_spots.too_brief)
            buffer_add(out, " was measured too briefly for a verdict.");
        else if (diagnosis->wall.hands_over)
            buffer_add(out, " has threads that wait for each other, which may be for a lock or for work.");
        else
            buffer_add(out, " is not held back by anything that could be seen.");
    }
}

static void write_culprit_name(Buffer *out, const CulpritShare *culprit)
{
    bool is_root = text_equal(culprit->cgroup, "/");

    if (culprit->is_self && culprit->comm)
        buffer_printf(out, "its own thread %s", culprit->comm);
    else if (culprit->is_self)
        buffer_add(out, "its own threads");
    else if (!culprit->cgroup)
        buffer_add(out, culprit->address);
    else if (culprit->comm && is_root)
        buffer_add(out, culprit->comm);
    else if (culprit->comm)
        buffer_printf(out, "%s in %s", culprit->comm, culprit->cgroup);
    else if (text_equal(culprit->cgroup, OTHER_PARTS))
        buffer_add(out, "others");
    else if (is_root)
        buffer_add(out, "tasks in the root cgroup");
    else
        buffer_add(out, culprit->cgroup);
}

void write_culprits(Writer *writer, Verdict cause)
{
    Culprits culprits = diagnosis_culprits(writer->diagnosis, cause);

    for (size_t i = 0; i < culprits.n; i++) {
        if (i > 0)
            buffer_add(&writer->text, ", ");
        write_culprit_name(&writer->text, &culprits.items[i]);
        buffer_printf(&writer->text, " %.0f%%", 100 * culprits.items[i].share);
    }
}

/* Writes nothing if there are none. */
static void write_culprits_after(Writer *writer, const char *words, Verdict cause)
{
    if (diagnosis_culprits(writer->diagnosis, cause).n == 0)
        return;
    buffer_add(&writer->text, words);
    write_culprits(writer, cause);
}

/* For a peer that has been named by its cgroup. */
static void write_main_address(Writer *writer)
{
    Culprits peers = diagnosis_culprits(writer->diagnosis, VERDICT_PEER);

    if (peers.n == 1 && peers.items[0].cgroup && peers.items[0].address)
        buffer_printf(&writer->text, ", at %s", peers.items[0].address);
}

static void write_disk(Writer *writer)
{
    const Diagnosis *diagnosis = writer->diagnosis;
    const Finding *limit = &diagnosis->io_limit;

    buffer_printf(&writer->text, "waits for %s", diagnosis->device.who ? diagnosis->device.who : "a disk");
    if (limit->who)
        buffer_printf(&writer->text, ", under the I/O limit of %s on %s", limit->what, limit->who);
    else
        write_culprits_after(writer, ", which is used by ", VERDICT_DISK);
}

static void write_memory(Writer *writer)
{
    const Finding *limit = &writer->diagnosis->memory_limit;

    buffer_add(&writer->text, "waits for memory");
    if (text_equal(limit->who, WHOLE_HOST))
        buffer_add(&writer->text, ", of which the host is short");
    else if (limit->who)
        buffer_printf(&writer->text, ", under the limit of %s on %s", limit->what, limit->who);
}

static void write_interrupts(Writer *writer)
{
    const Finding *interrupt = &writer->diagnosis->interrupt;

    if (!interrupt->who)
        buffer_add(&writer->text, "loses its CPU to interrupts");
    else if (text_equal(interrupt->what, "device"))
        buffer_printf(&writer->text, "loses CPU %s to the interrupts of devices", interrupt->who);
    else
        buffer_printf(&writer->text, "loses CPU %s to the softirq %s", interrupt->who, interrupt->what);
}

/* It goes on from the subject, as in "It waits for sda". */
static void write_delay(Writer *writer, Verdict cause)
{
    const Diagnosis *diagnosis = writer->diagnosis;
    Buffer *out = &writer->text;

    switch (cause) {
    case VERDICT_STOLEN:
        buffer_add(out, "has its CPU stolen by the hypervisor");
        break;
    case VERDICT_THROTTLED:
        if (diagnosis->quota.holder)
            buffer_printf(out, "throttled by the quota on %s", diagnosis->quota.holder);
        else
            buffer_add(out, "throttled by a quota");
        break;
    case VERDICT_INTERRUPTS:
        write_interrupts(writer);
        break;
    case VERDICT_DISK:
        write_disk(writer);
        break;
    case VERDICT_MEMORY:
        write_memory(writer);
        break;
    case VERDICT_LOCK:
        buffer_printf(out, "waits for %s", diagnosis->lock_kind.who ? diagnosis->lock_kind.who : "a lock");
        write_culprits_after(writer, ", held by ", cause);
        break;
    case VERDICT_PEER:
        buffer_printf(out, "waits for %s", diagnosis->peer_kind.who ? diagnosis->peer_kind.who : "a peer");
        write_culprits_after(writer, "; the other end is ", cause);
        write_main_address(writer);
        break;
    default:
        buffer_add(out, diagnosis_culprits(diagnosis, cause).n > 0 ? "waits for " : "waits for a CPU");
        write_culprits(writer, cause);
    }
}

void write_delays(Writer *writer)
{
    const Diagnosis *diagnosis = writer->diagnosis;

    for (size_t i = 0; i < diagnosis->n_causes; i++) {
        if (!verdict_is_delay(diagnosis->causes[i]))
            continue;
        if (writer->text.length > 0)
            buffer_add(&writer->text, "; also ");
        write_delay(writer, diagnosis->causes[i]);
    }
}

static int decimals_for(double seconds)
{
    return seconds < 0.1 ? 3 : 1;
}

/* The largest share first. */
static void write_wall_time(Writer *writer)
{
    WallTime wall = writer->diagnosis->wall;
    double duration = writer->diagnosis->demand.duration;

    buffer_printf(&writer->text, "Of %.*f s: ", decimals_for(duration), duration);
    for (const char *separator = "";; separator = ", ") {
        Verdict largest = 0;

        for (Verdict state = 0; state < N_VERDICTS; state++)
            if (wall.shares[state] > wall.shares[largest])
                largest = state;
        if (wall.shares[largest] < WORTH_A_MENTION)
            break;
        buffer_printf(&writer->text, "%s%s %.0f%%", separator, wall_state_name(largest),
                      100 * wall.shares[largest]);
        wall.shares[largest] = 0;
    }
    buffer_add(&writer->text, ".");
}

static void write_demand(Writer *writer)
{
    const Demand *demand = &writer->diagnosis->demand;
    const struct {
        const char *verb;
        double share;
    } parts[] = { { "ran", demand->running },
                  { "waited", demand->waiting },
                  { "was throttled", demand->throttled },
                  { "was stolen", demand->stolen } };
    const char *separator = ": it ";

    buffer_printf(&writer->text, "Over %.*f s it wanted %.2f CPUs", decimals_for(demand->duration),
                  demand->duration, demand->cpus);
    for (size_t i = 0; i < ELEMENTS(parts); i++) {
        if (writer->diagnosis->verdict == VERDICT_IDLE || isnan(parts[i].share))
            continue;
        buffer_printf(&writer->text, "%s%s %.0f%%", separator, parts[i].verb, 100 * parts[i].share);
        separator = ", ";
    }
    buffer_add(&writer->text, ".");
}

static void write_quota(Writer *writer)
{
    const Quota *quota = &writer->diagnosis->quota;

    if (writer->diagnosis->verdict != VERDICT_THROTTLED)
        buffer_printf(&writer->text, "Apart from that, a quota on %s holds it back.", quota->holder);
    else if (isnan(quota->cpus))
        buffer_printf(&writer->text, "The quota is on %s.", quota->holder);
    else
        buffer_printf(&writer->text, "The quota is %.3g CPUs, on %s.", quota->cpus, quota->holder);

    if (1 - quota->share >= OTHER_QUOTAS_MATTER)
        buffer_printf(&writer->text, " Other quotas cause %.0f%% of the throttling.",
                      100 * (1 - quota->share));
}

static void write_saturated(Writer *writer)
{
    const Work *work = &writer->diagnosis->work;
    Buffer *out = &writer->text;
    long n = lround(work->n_saturated);

    if (n == 1)
        buffer_add(out, "One thread is saturated");
    else
        buffer_printf(out, "%ld threads are saturated", n);
    for (size_t i = 0; i < work->saturated.n; i++)
        buffer_printf(out, "%s%s (%s)", i == 0 ? ": " : ", ", work->saturated.items[i].what,
                      work->saturated.items[i].who);
    buffer_add(out, ". ");
}

static void write_work(Writer *writer)
{
    const Work *work = &writer->diagnosis->work;
    Buffer *out = &writer->text;

    if (work->n_saturated >= MOSTLY)
        write_saturated(writer);
    buffer_printf(out, "Of its running time, %.0f%% is in the kernel", 100 * work->kernel_share);
    if (work->storm == STORM_FORKS)
        buffer_printf(out, ", in a storm of %.0f forks a second", work->storm_rate);
    else if (work->storm == STORM_FAULTS)
        buffer_printf(out, ", in a storm of %.0f page faults a second", work->storm_rate);
    else if (work->storm == STORM_CALLS && work->storm_rate > 0)
        buffer_printf(out, ", in a storm of system calls, with %.0f reads and writes a second",
                      work->storm_rate);
    else if (work->storm == STORM_CALLS)
        buffer_add(out, ", in system calls");
    buffer_add(out, ".");
}

static void write_waker(Writer *writer, const char *waker)
{
    if (party_is_subject(waker, &writer->diagnosis->subject))
        buffer_add(&writer->text, ", woken by its own threads");
    else if (text_equal(waker, WOKEN_BY_NETWORK))
        buffer_add(&writer->text, ", woken by the network");
    else if (*waker)
        buffer_printf(&writer->text, ", woken by %s",
                      text_equal(waker, "/") ? "a task in the root cgroup" : waker);
}

static void write_sleeps(Writer *writer)
{
    const Findings *sleeps = &writer->diagnosis->sleeps;

    buffer_add(&writer->text, "Threads asleep, on average: ");
    for (size_t i = 0; i < sleeps->n; i++) {
        buffer_printf(&writer->text, "%s%.1f in %s", i > 0 ? "; " : "", sleeps->items[i].threads,
                      sleeps->items[i].what);
        write_waker(writer, sleeps->items[i].who);
    }
    buffer_add(&writer->text, ".");
}

static void write_busiest(Writer *writer, const Findings *busiest)
{
    buffer_add(&writer->text, "The busiest processes, in CPUs: ");
    for (size_t i = 0; i < busiest->n; i++)
        buffer_printf(&writer->text, "%s%s (%s) %.2f", i > 0 ? ", " : "", busiest->items[i].what,
                      busiest->items[i].who, busiest->items[i].threads);
    buffer_add(&writer->text, ".");
}

/* Writes nothing if there is no more to say than the verdict does. */
static void write_cause(Writer *writer, size_t index)
{
    const Diagnosis *diagnosis = writer->diagnosis;
    Verdict cause = diagnosis->causes[index];
    const char *it = index == 0 ? "It" : "Apart from that, it";

    if (!verdict_is_delay(cause)) {
        if (!isnan(diagnosis->work.kernel_share))
            write_work(writer);
    } else if (cause == VERDICT_THROTTLED) {
        if (diagnosis->quota.holder)
            write_quota(writer);
    } else if (cause == VERDICT_WAITING) {
        if (diagnosis_culprits(diagnosis, cause).n == 0)
            return;
        buffer_printf(&writer->text, "%s waits behind ", it);
        write_culprits(writer, cause);
        buffer_add(&writer->text, ".");
    } else if (cause != VERDICT_STOLEN) {
        buffer_printf(&writer->text, "%s ", it);
        write_delay(writer, cause);
        buffer_add(&writer->text, ".");
    }
}

static bool has_cpu_delay(const Diagnosis *diagnosis)
{
    for (size_t i = 0; i < diagnosis->n_causes; i++)
        if (verdict_is_cpu_delay(diagnosis->causes[i]))
            return true;
    return false;
}

void list_evidence(Writer *writer, Strings *evidence)
{
    const Diagnosis *diagnosis = writer->diagnosis;
    Findings busiest = diagnosis_busiest(diagnosis);

    if (isnan(diagnosis->demand.cpus))
        return;
    if (diagnosis->wall.is_known) {
        write_wall_time(writer);
        take_into(writer, evidence);
    }
    if (!diagnosis->wall.is_known || has_cpu_delay(diagnosis) || diagnosis->subject.kind == SUBJECT_PLACE) {
        write_demand(writer);
        take_into(writer, evidence);
    }

    for (size_t i = 0; i < diagnosis->n_causes; i++) {
        write_cause(writer, i);
        if (writer->text.length > 0)
            take_into(writer, evidence);
    }

    if (diagnosis->sleeps.n > 0 &&
        (diagnosis->wall.shares[VERDICT_IDLE] >= MOSTLY || diagnosis->wall.hands_over)) {
        write_sleeps(writer);
        take_into(writer, evidence);
    }
    if (busiest.n > 0) {
        write_busiest(writer, &busiest);
        take_into(writer, evidence);
    }
}
