#include "tests/simulation/world.h"

#include <linux/perf_event.h>

enum { MOST_DESCRIPTORS = 512 };

typedef struct Descriptor {
    unsigned holders;
    int cpu, leader;
    int event; /* -1 for the planner's */
    bool is_hardware, enabled, dead, ran;
    uint64_t id, value, time_enabled, time_running;
    size_t n_members; /* of a leader, itself included */
    int members[N_COUNTERS + N_EVENTS];
} Descriptor;

World world;

static Descriptor descriptors[MOST_DESCRIPTORS], *descriptors_end;
static uint64_t random_state, last_id;

#define FOR_EACH_LEADER(leader)                                                    \
    for (Descriptor *leader = descriptors; (leader) < descriptors_end; (leader)++) \
        if ((leader)->holders > 0 && (leader)->n_members > 0)

/* SplitMix64, so that a seed means the same with any libc. */
uint64_t random_below(uint64_t limit)
{
    uint64_t bits = random_state += UINT64_C(0x9e3779b97f4a7c15);

    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return (bits ^ bits >> 31) % limit;
}

const char *event_name(int event)
{
    static const char *const names[N_EVENTS] = { "r1", "r2", "r3", "r4", "r5", "r6", "r7", "dummy" };
    return names[event];
}

/* No two CPUs have the same ratios, so that an average of ratios cannot pass for a ratio of sums. */
unsigned event_weight(int event, int cpu)
{
    return 1 + (unsigned)((event + 1) * (cpu + 2) % 11);
}

static unsigned counters_needed(const Descriptor *leader)
{
    unsigned n = 0;

    for (size_t i = 0; i < leader->n_members; i++)
        n += descriptors[leader->members[i]].is_hardware;
    return n;
}

static uint64_t time_on_counters(const Descriptor *leader, uint64_t duration)
{
    Contention contention = world.cpus[leader->cpu].contention;
    unsigned needed = counters_needed(leader);

    if (!leader->enabled || leader->dead)
        return 0;
    if (needed > 0 && (contention == STARVED || needed + world.held > N_COUNTERS))
        return 0;
    if (needed == 0 || contention == UNCONTENDED)
        return duration;
    return one_in(8) ? 0 : one_in(50) ? 1 : 1 + random_below(duration);
}

static void advance_group(Descriptor *leader, uint64_t duration)
{
    WorldCpu *cpu = &world.cpus[leader->cpu];
    uint64_t running = time_on_counters(leader, duration);

    leader->ran |= running > 0;
    for (size_t i = 0; i < leader->n_members && !leader->dead; i++) {
        Descriptor *member = &descriptors[leader->members[i]];

        member->time_enabled += leader->enabled ? duration : 0;
        member->time_running += running;
        if (member->event < 0)
            continue;
        member->value += running * cpu->load * event_weight(member->event, member->cpu);
        cpu->truth.running[member->event] += running;
        cpu->truth.ran |= (Mask)(running > 0) << member->event;
        cpu->truth.missed |= (Mask)(running < duration) << member->event;
    }
}

void world_advance(uint64_t duration)
{
    unsigned in_use[N_CPUS] = { 0 };

    if (duration == 0)
        return;
    world.now += duration;
    FOR_EACH_LEADER(leader) {
        advance_group(leader, duration);
        if (leader->enabled && !leader->dead && leader->event >= 0)
            in_use[leader->cpu] += counters_needed(leader);
    }
    for (int number = 0; number < N_CPUS; number++) {
        WorldCpu *cpu = &world.cpus[number];

        REQUIRE(world.budget == 0 || MIN(in_use[number], (unsigned)N_COUNTERS) <= world.budget,
                "CPU %d uses %u counters on a budget of %u", number, in_use[number], world.budget);
        cpu->truth.least_load = MIN(cpu->truth.least_load, cpu->load);
        cpu->truth.most_load = MAX(cpu->truth.most_load, cpu->load);
        cpu->truth.alive += cpu->truth.unplugged ? 0 : duration;
        cpu->truth.work += cpu->truth.unplugged ? 0 : duration * cpu->load;
    }
}

void world_begin_span(void)
{
    world.span_began = world.now;
    for (int cpu = 0; cpu < N_CPUS; cpu++)
        world.cpus[cpu].truth = (Truth){ .least_load = MOST_LOAD };
    FOR_EACH_LEADER(leader) {
        leader->ran = false;
        world.cpus[leader->cpu].truth.began_with_dead_groups |= leader->dead;
    }
}

/* Its groups dissolve, and each member keeps its final count. They stay dead when the CPU returns. */
void world_unplug(int cpu)
{
    world.online &= ~(1U << cpu);
    world.cpus[cpu].truth.unplugged = true;
    for (Descriptor *descriptor = descriptors; descriptor < descriptors_end; descriptor++)
        if (descriptor->cpu == cpu) {
            descriptor->dead = true;
            descriptor->leader = descriptor->members[0] = (int)(descriptor - descriptors);
            descriptor->n_members = 1;
        }
}

bool world_has_dead_groups(int cpu)
{
    FOR_EACH_LEADER(leader)
        if (leader->cpu == cpu && leader->dead)
            return true;
    return false;
}

bool world_all_groups_ran(int cpu)
{
    FOR_EACH_LEADER(leader)
        if (leader->cpu == cpu && !leader->ran)
            return false;
    return true;
}

size_t world_count_descriptors(void)
{
    size_t n = 0;

    for (const Descriptor *descriptor = descriptors; descriptor < descriptors_end; descriptor++)
        n += descriptor->holders;
    return n;
}

static Descriptor *find(int fd)
{
    REQUIRE(fd >= 0 && fd < MOST_DESCRIPTORS && descriptors[fd].holders > 0, "descriptor %d is not open", fd);
    return &descriptors[fd];
}

void world_hold(int fd)
{
    find(fd)->holders++;
}

/* The sample that it hits is lost, and the next one may only give a baseline. */
static int shake(int cpu, int error)
{
    trace("  a call fails on CPU %d: %s", cpu, strerror(-error));
    world.cpus[cpu].shaken = 2;
    world.faults++;
    return error;
}

static bool is_unlucky(void)
{
    return world.fault_odds > 0 && !world.probing && one_in(world.fault_odds);
}

static int world_open(Kernel *kernel, const EventCode *code, Target target, int leader, bool enabled)
{
    bool is_hardware = code->type != PERF_TYPE_SOFTWARE;
    int fd = 0;

    if (!HAS(world.online, target.cpu))
        return shake(target.cpu, -ENODEV);
    if (is_unlucky())
        return shake(target.cpu, one_in(2) ? -EMFILE : -EACCES);
    if (leader >= 0 && (counters_needed(find(leader)) + is_hardware > N_COUNTERS ||
                        find(leader)->n_members == ELEMENTS(descriptors->members)))
        return -EINVAL;
    while (fd < MOST_DESCRIPTORS && descriptors[fd].holders > 0)
        fd++;
    REQUIRE(fd < MOST_DESCRIPTORS, "descriptors leak");

    descriptors[fd] = (Descriptor){
        .holders = 1,
        .cpu = target.cpu,
        .leader = leader < 0 ? fd : leader,
        .event = world.probing ? -1
                 : is_hardware ? (int)code->config[0] - 1
                               : SOFTWARE_EVENT,
        .is_hardware = is_hardware,
        .enabled = enabled,
        .id = ++last_id,
        .value = one_in(4) ? -random_below(1000 * SECOND) : 0, /* about to wrap */
    };
    Descriptor *group = &descriptors[descriptors[fd].leader];
    group->members[group->n_members++] = fd;
    if (descriptors_end <= &descriptors[fd])
        descriptors_end = &descriptors[fd + 1];
    return fd;
}

static ssize_t spoil_read(Descriptor *leader, size_t size)
{
    shake(leader->cpu, -EIO);
    if (one_in(3))
        return -EIO;
    if (one_in(2))
        return (ssize_t)(1 + random_below(size - 1));
    leader->enabled = false; /* as a pinned group that has lost its place */
    return 0;
}

static ssize_t world_read(Kernel *kernel, int fd, void *buffer, size_t size)
{
    Descriptor *leader = find(find(fd)->leader);
    GroupReading *reading = buffer;
    size_t needed = group_reading_size(leader->n_members);

    if (size < needed)
        return -ENOSPC;
    reading->n = leader->n_members;
    reading->enabled = leader->time_enabled;
    reading->running = leader->time_running;
    for (size_t i = 0; i < leader->n_members; i++)
        reading->values[i] = descriptors[leader->members[i]].value;
    if (!is_unlucky())
        return (ssize_t)needed;

    ssize_t got = spoil_read(leader, needed);
    size_t kept = (size_t)MAX(got, 0);
    memset((char *)buffer + kept, 0xa5, needed - kept);
    return got;
}

static int world_set_enabled(Kernel *kernel, int fd, bool enabled)
{
    if (enabled && is_unlucky())
        return shake(find(fd)->cpu, -EIO);
    find(fd)->enabled = enabled;
    return 0;
}

static int world_identify(Kernel *kernel, int fd, uint64_t *id)
{
    *id = find(fd)->id;
    return 0;
}

/* A group that loses a member dissolves. That is harsher than Linux, and nothing may depend on the rest. */
static void world_close(Kernel *kernel, int fd)
{
    Descriptor *descriptor = find(fd);

    if (--descriptor->holders > 0)
        return;
    Descriptor group = descriptors[descriptor->leader];
    for (size_t i = 0; i < group.n_members; i++) {
        Descriptor *member = &descriptors[group.members[i]];

        member->leader = member->members[0] = group.members[i];
        member->n_members = 1;
        member->enabled = false;
    }
}

static uint64_t world_now(Kernel *kernel)
{
    return world.now;
}

static void world_sleep(Kernel *kernel, uint64_t duration)
{
    world_advance(duration);
}

void world_begin(uint64_t seed)
{
    random_state = seed;
    descriptors_end = descriptors;
    world = (World){
        .kernel = { world_open, world_read, world_set_enabled, world_identify, world_close, world_now,
                    world_sleep, .is_linux = false },
        .now = random_below(1000 * HOUR),
        .online = ALL_CPUS,
    };
    for (int cpu = 0; cpu < N_CPUS; cpu++)
        world.cpus[cpu].load = 1;
    world_begin_span();
}
