/*
 * LD_PRELOAD model of the kernel's perf_event interface, counting mode only.
 *
 * This file knows no particular processor: CPUs, PMUs, counter constraints and
 * rates all come from the file $SIMHOST_MACHINE, which `simhost` writes.
 * Nothing runs in the background.  Every event remembers when it was last
 * brought up to date and catches up when it is read or its PMU is rescheduled.
 */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE /* read() is defined here */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <math.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

typedef unsigned long long u64;

enum { MAX_CPUS = CPU_SETSIZE, MAX_PMUS = 512, MAX_RULES = 48, MAX_BASES = 24, MAX_FDS = 1 << 20 };
enum { FORMAT_LOST = 1 << 4 }; /* missing from headers older than Linux 6.0 */

/* Counters are bits of a mask; `simhost` uses the same layout. */
enum { SLOTS_BIT = 19, FIRST_TOPDOWN_BIT = 24, USABLE_BITS = 63 };
#define TOPDOWN_COUNTERS (0xffULL << FIRST_TOPDOWN_BIT)

/* A rule applies when first <= (config & mask) <= last; the earliest one wins. */
struct rule {
    u64 mask, first, last;
    u64 needs[2];     /* counter rule: one counter out of each non-empty set */
    int base, steady; /* rate rule: a base rate of the CPU; ignores the load? */
    double low, high; /* rate rule: range of the factor applied to that base */
};

struct pmu {
    unsigned type;
    char name[32];
    enum { CORE, UNCORE, MSR, SOFTWARE } kind;
    u64 config_mask, generic[PERF_COUNT_HW_MAX];
    struct rule counters[MAX_RULES], rates[MAX_RULES];
    int ncounters, nrates;
    short home[MAX_CPUS]; /* the CPU that counts when this one is named, or -1 */
};

/* Nanoseconds; `work` is time weighted by the load factor. */
struct clock {
    double time, work;
};

struct event {
    struct pmu *pmu;
    struct pmu *hardware;          /* leaders: the PMU the group is scheduled on, if any */
    struct event *leader, *member; /* member: next in the group, in order of opening */
    struct event *next;            /* next on the same CPU */
    int pid, cpu;                  /* pid is -1 for a CPU-wide event */
    u64 id, format, needs[2];
    bool on, pinned, failed, steady;
    double rate, share; /* per second of running; part of the time it runs */
    struct clock wall_mark, lent_mark;
    double enabled, running;
    long double count;
};

static struct cpu {
    double base[MAX_BASES], kernel_part[MAX_BASES];
    struct event *events;
} cpus[MAX_CPUS];
static struct pmu *pmus[MAX_PMUS];
static int ncpus, npmus, watchdog;
static cpu_set_t online;
static char *state_dir;

/* Everything changes under `lock`.  by_fd is also peeked at without it, so
 * that calls on other descriptors stay lock-free and safe in signal handlers. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct event *_Atomic by_fd[MAX_FDS];
static _Atomic int open_log = -1, read_log = -1;
static struct clock wall, lent; /* `lent` runs only while the core PMUs are ours */

/* The libc (or sanitizer) function that a definition in this file hides. */
#define REAL(fn)                           \
    ({                                     \
        static void *_Atomic next_;        \
        if (!next_)                        \
            next_ = dlsym(RTLD_NEXT, #fn); \
        (__typeof__(&(fn)))(void *)next_;  \
    })
#define EACH_MEMBER(m, e) for (struct event *m = (e)->leader; m; m = m->member)

/* ---- The machine, the clock and the state directory ---- */

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static void load_machine(void)
{
    const char *path = getenv("SIMHOST_MACHINE"), *state = getenv("SIMHOST_STATE");
    FILE *f = path ? fopen(path, "re") : NULL;
    int nbases, up;
    bool ok = f && fscanf(f, "%d %d %d %d", &ncpus, &nbases, &npmus, &watchdog) == 4 && ncpus <= MAX_CPUS &&
              nbases <= MAX_BASES && npmus <= MAX_PMUS;

    for (int c = 0; ok && c < ncpus; c++) {
        if ((ok = fscanf(f, "%d", &up) == 1) && up)
            CPU_SET(c, &online);
        for (int b = 0; b < nbases; b++)
            ok &= fscanf(f, "%lf %lf", &cpus[c].base[b], &cpus[c].kernel_part[b]) == 2;
    }
    for (int i = 0; ok && i < npmus; i++) {
        struct pmu *p = pmus[i] = calloc(1, sizeof *p);

        ok = p &&
             fscanf(f, "%31s %u %u %llu %d %d", p->name, &p->type, &p->kind, &p->config_mask, &p->ncounters,
                    &p->nrates) == 6 &&
             p->ncounters <= MAX_RULES && p->nrates <= MAX_RULES;
        for (int g = 0; ok && g <= PERF_COUNT_HW_REF_CPU_CYCLES; g++)
            ok = fscanf(f, "%llu", &p->generic[g]) == 1;
        for (int c = 0; ok && c < ncpus; c++)
            ok = fscanf(f, "%hd", &p->home[c]) == 1;
        for (struct rule *r = p->counters; ok && r < p->counters + p->ncounters; r++)
            ok = fscanf(f, "%llu %llu %llu %llu %llu", &r->mask, &r->first, &r->last, &r->needs[0],
                        &r->needs[1]) == 5;
        for (struct rule *r = p->rates; ok && r < p->rates + p->nrates; r++)
            ok = fscanf(f, "%llu %llu %llu %d %d %lf %lf", &r->mask, &r->first, &r->last, &r->base,
                        &r->steady, &r->low, &r->high) == 7;
    }
    if (!ok) {
        fputs("simhost: cannot load $SIMHOST_MACHINE\n", stderr);
        abort();
    }
    fclose(f);
    state_dir = state ? strdup(state) : NULL;
    pthread_atfork(take_lock, drop_lock, drop_lock);
}

/* Runs before main(), which may set a locale, drop privileges or use up its fds. */
__attribute__((constructor)) static void need_machine(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load_machine);
}

static int open_state(const char *name, int flags)
{
    char path[4096];

    snprintf(path, sizeof path, "%s/%s", state_dir, name);
    return open(path, flags | O_CLOEXEC);
}

/* One write per line, so that several processes can share a log. */
__attribute__((format(printf, 2, 3))) static void note(_Atomic int *log, const char *format, ...)
{
    va_list ap;

    if (state_dir && *log < 0)
        *log = open_state(log == &open_log ? "opens.log" : "reads.log", O_WRONLY | O_APPEND);
    va_start(ap, format);
    if (*log >= 0)
        vdprintf(*log, format, ap);
    va_end(ap);
}

static double ns(struct timespec t)
{
    return t.tv_sec * 1e9 + t.tv_nsec;
}

/* Takes the lock and moves the clocks.  New factors are noticed only here,
 * so they are backdated to the moment their file was written. */
static void enter(void)
{
    static double load = 1, ours = 1, checked;
    struct timespec t;
    int fd;

    need_machine();
    take_lock();
    clock_gettime(CLOCK_MONOTONIC, &t);
    double now = ns(t), elapsed = now - wall.time;

    wall.time = now;
    wall.work += elapsed * load;
    lent.time += elapsed * ours;
    lent.work += elapsed * ours * load;
    if (state_dir && now - checked > 1e6 && (fd = open_state("load", O_RDONLY)) >= 0) {
        char text[64] = "";
        double factor, part = 1;
        struct stat st;

        if (REAL(read)(fd, text, sizeof text - 1) > 0 && sscanf(text, "%lf %lf", &factor, &part) >= 1 &&
            isfinite(factor) && factor >= 0 && part >= 0 && part <= 1 && !fstat(fd, &st)) {
            clock_gettime(CLOCK_REALTIME, &t);
            double since = fmin(fmax(ns(t) - ns(st.st_mtim), 0), elapsed);

            wall.work += (factor - load) * since;
            lent.time += (part - ours) * since;
            lent.work += (part * factor - ours * load) * since;
            load = factor, ours = part;
        }
        REAL(close)(fd);
        checked = now;
    }
}

/* Drops the lock and turns a negative errno into libc's convention. */
static long leave(long result)
{
    drop_lock();
    return result < 0 ? (errno = -result, -1) : result;
}

/* ---- Counting and multiplexing ---- */

static bool is_enabled(const struct event *e)
{
    return e->on && e->leader->on;
}

static void catch_up(struct event *e)
{
    if (is_enabled(e)) {
        bool core = e->leader->hardware && e->leader->hardware->kind == CORE;
        struct clock from = core ? e->lent_mark : e->wall_mark, to = core ? lent : wall;
        double time = to.time - from.time, busy = e->steady ? time : to.work - from.work;

        e->enabled += wall.time - e->wall_mark.time;
        e->running += time * e->leader->share;
        e->count += e->rate * busy * e->leader->share / 1e9;
    }
    e->wall_mark = wall;
    e->lent_mark = lent;
}

/* The counters of one PMU: for each one in use, where else its user could go. */
struct board {
    u64 user[USABLE_BITS];
};

/* Finds a counter in `choices`, moving earlier users aside if that helps. */
static bool place(struct board *b, u64 choices, u64 *tried)
{
    for (int evict = 0; evict < 2; evict++)
        for (u64 left = choices & ~(~0ULL << USABLE_BITS); left; left &= left - 1) {
            int c = __builtin_ctzll(left);

            if (b->user[c] && (!evict || *tried >> c & 1))
                continue;
            *tried |= 1ULL << c;
            if (!b->user[c] || place(b, b->user[c], tried))
                return b->user[c] = choices, true;
        }
    return false;
}

static bool place_event(struct board *b, const u64 needs[2])
{
    return (!needs[0] || place(b, needs[0], &(u64){ 0 })) && (!needs[1] || place(b, needs[1], &(u64){ 0 }));
}

/* All or nothing.  As in the drivers, disabled siblings take no counter. */
static bool place_group(struct board *b, struct event *leader)
{
    struct board trial = *b;

    EACH_MEMBER(m, leader)
        if ((m == leader || m->on) && !place_event(&trial, m->needs))
            return false;
    *b = trial;
    return true;
}

static const struct rule *find_rule(const struct rule *r, int n, u64 config)
{
    for (; n > 0; n--, r++)
        if ((config & r->mask) >= r->first && (config & r->mask) <= r->last)
            return r;
    return NULL;
}

/*
 * Works out what share of the time each group of one PMU on one CPU runs.
 * The watchdog and pinned groups are served first.  The kernel then takes the
 * other groups in turn until one does not fit, and starts one place further
 * down the list at the next tick; a share is the average over a full rotation.
 */
static void reschedule(struct pmu *pmu, int cpu)
{
    struct board reserved = { 0 };
    int n = 0;

    if (!pmu)
        return;
    const struct rule *cycles =
        find_rule(pmu->counters, pmu->ncounters, pmu->generic[PERF_COUNT_HW_CPU_CYCLES]);

    if (watchdog && pmu->kind == CORE && cycles)
        place_event(&reserved, cycles->needs);
    for (struct event *e = cpus[cpu].events; e; e = e->next)
        n += e->hardware == pmu;
    struct event *queue[n + 1];

    n = 0;
    for (struct event *e = cpus[cpu].events; e; e = e->next) {
        if (e->hardware != pmu || !e->on)
            continue;
        EACH_MEMBER(m, e)
            catch_up(m);
        e->share = e->pinned;
        if (!e->pinned)
            queue[n++] = e;
        else if (!place_group(&reserved, e))
            e->on = false, e->failed = true;
    }
    for (int first = 0; first < n; first++) {
        struct board b = reserved;

        for (int i = first; i < first + n && place_group(&b, queue[i % n]); i++)
            queue[i % n]->share++;
    }
    for (int i = 0; i < n; i++)
        queue[i]->share /= n;
}

/* ---- perf_event_open ---- */

static u64 mix(u64 seed, u64 value) /* one round of SplitMix64 */
{
    u64 x = (seed ^ value) + 0x9e3779b97f4a7c15;

    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

/* A point in the rule's range: mostly decided by the event, partly by the CPU. */
static double draw(const struct rule *r, const struct event *e, u64 config, u64 config1)
{
    u64 seed = mix(mix(0, config), config1);

    for (const char *s = e->pmu->name; *s; s++)
        seed = mix(seed, *s);
    return r->low * pow(r->high / r->low, (0.7 * seed + 0.3 * mix(seed, e->cpu)) / 0x1p64);
}

/* Generic events name their PMU in the upper half of config; where they do
 * not, they get the core PMU that the CPU belongs to. */
static struct pmu *find_pmu(const struct perf_event_attr *a, bool generic, int cpu)
{
    unsigned type = generic ? a->config >> 32 : a->type;

    for (int i = 0; i < npmus; i++) {
        struct pmu *p = pmus[i];

        if (p->kind == CORE ? cpu >= 0 && p->home[cpu] < 0 : generic)
            continue;
        if (p->type == type || (generic && !type))
            return p;
    }
    return NULL;
}

/* Fills in *e, or returns the negative errno with which the kernel refuses it. */
static int prepare(struct event *e, const struct perf_event_attr *a, int pid, int cpu, u64 flags)
{
    bool generic = a->type == PERF_TYPE_HARDWARE || a->type == PERF_TYPE_HW_CACHE;
    u64 config = generic ? (unsigned)a->config : a->config, config1 = generic ? 0 : a->config1;

    if (a->size && a->size < PERF_ATTR_SIZE_VER0)
        return -E2BIG;
    if (flags > 15 || a->read_format >= 2ULL * FORMAT_LOST || cpu < -1 || cpu >= ncpus ||
        (cpu < 0 && pid == -1))
        return -EINVAL;
    struct pmu *p = e->pmu = find_pmu(a, generic, cpu);

    if (!p)
        return -ENOENT;
    if (a->type == PERF_TYPE_HARDWARE) {
        if (config >= PERF_COUNT_HW_MAX)
            return -EINVAL;
        if (!(config = p->generic[config]))
            return -ENOENT;
    } else if (a->type == PERF_TYPE_HW_CACHE) { /* an ordinary event with a rate of its own */
        if ((config & 0xff) >= PERF_COUNT_HW_CACHE_MAX || (config >> 8 & 0xff) > 2 || config >> 17)
            return -EINVAL;
        config1 = config, config = 0xff;
    }
    if ((p->kind == UNCORE || p->kind == MSR) &&
        (a->exclude_user || a->exclude_kernel || a->exclude_hv || a->exclude_idle || a->exclude_host ||
         a->exclude_guest || a->sample_period || (p->kind == UNCORE && pid != -1)))
        return -EINVAL;
    if (cpu < 0) /* a task is taken never to leave the first CPU of the PMU */
        for (cpu = 0; cpu < ncpus - 1 && (p->home[cpu] < 0 || !CPU_ISSET(cpu, &online));)
            cpu++;
    if (!CPU_ISSET(cpu, &online) || (e->cpu = p->home[cpu]) < 0)
        return -ENODEV;

    config &= p->config_mask;
    const struct rule *counter = find_rule(p->counters, p->ncounters, config);
    const struct rule *r = find_rule(p->rates, p->nrates, config);

    if (!r)
        return p->kind == SOFTWARE ? -ENOENT : -EINVAL;
    if (counter)
        memcpy(e->needs, counter->needs, sizeof e->needs);
    if (e->needs[0] & (TOPDOWN_COUNTERS | 1 << SLOTS_BIT) && config1)
        return -EINVAL;
    double kernel = cpus[e->cpu].kernel_part[r->base];

    e->rate = cpus[e->cpu].base[r->base] * draw(r, e, config, config1);
    if (p->kind == CORE)
        e->rate *= a->exclude_host ? 0 : !a->exclude_user * (1 - kernel) + !a->exclude_kernel * kernel;
    e->steady = r->steady;
    e->pid = pid;
    e->format = a->read_format;
    e->pinned = a->pinned;
    e->on = !a->disabled || (a->enable_on_exec && pid != -1);
    return 0;
}

static struct pmu *hardware_of(const struct event *e)
{
    return e->pmu->kind <= UNCORE ? e->pmu : NULL;
}

/* The check is made against an empty PMU: it knows nothing of the watchdog. */
static bool may_join(const struct event *e, struct event *leader)
{
    struct board b = { 0 };

    if (e->needs[0] & TOPDOWN_COUNTERS && !(leader && leader->needs[0] == 1 << SLOTS_BIT))
        return false;
    if (leader && (leader->leader != leader || leader->cpu != e->cpu || leader->pid != e->pid || e->pinned ||
                   (hardware_of(e) && leader->hardware && leader->hardware != e->pmu)))
        return false;
    return !hardware_of(e) || ((!leader || place_group(&b, leader)) && place_event(&b, e->needs));
}

static struct event *lookup(int fd)
{
    return fd >= 0 && fd < MAX_FDS ? by_fd[fd] : NULL;
}

/* Gives a prepared event a descriptor and puts it in its group and on its CPU. */
static int install(const struct event *draft, struct event *leader, u64 flags)
{
    static u64 last_id;
    struct event *e = malloc(sizeof *e), **link;
    int fd = e ? eventfd(0, EFD_NONBLOCK | (flags & PERF_FLAG_FD_CLOEXEC ? EFD_CLOEXEC : 0)) : -1;

    if (fd < 0 || fd >= MAX_FDS) {
        int error = fd < 0 ? errno : (REAL(close)(fd), EMFILE);

        free(e);
        return -error;
    }
    *e = *draft;
    e->id = ++last_id;
    e->leader = leader ? leader : e;
    e->share = 1, e->wall_mark = wall, e->lent_mark = lent;
    if (leader) {
        for (link = &leader->member; *link;)
            link = &(*link)->member;
        *link = e;
    }
    for (link = &cpus[e->cpu].events; *link;)
        link = &(*link)->next;
    by_fd[fd] = *link = e;
    if (hardware_of(e))
        e->leader->hardware = e->pmu;
    if (is_enabled(e))
        reschedule(e->leader->hardware, e->cpu);
    return fd;
}

static long open_event(const struct perf_event_attr *a, int pid, int cpu, int group_fd, u64 flags)
{
    struct event e = { 0 };

    if (!a)
        return errno = EFAULT, -1;
    enter();
    struct event *leader = flags & PERF_FLAG_FD_NO_GROUP ? NULL : lookup(group_fd);
    int fd = group_fd != -1 && !lookup(group_fd) ? -EBADF : prepare(&e, a, pid, cpu, flags);

    if (!fd)
        fd = may_join(&e, leader) ? install(&e, leader, flags) : -EINVAL;
    note(&open_log, "%s pmu=%s type=%u config=0x%llx config1=0x%llx pid=%d cpu=%d group=%d %s=%d\n",
         fd < 0 ? "refused" : "open", e.pmu ? e.pmu->name : "-", a->type, a->config, a->config1, pid, cpu,
         group_fd, fd < 0 ? "errno" : "fd", abs(fd));
    return leave(fd);
}

long syscall(long number, ...)
{
    long a[6];
    va_list ap;

    va_start(ap, number);
    for (int i = 0; i < 6; i++)
        a[i] = va_arg(ap, long);
    va_end(ap);
    if (number == SYS_perf_event_open) /* callers often pass flags as an int */
        return open_event((void *)a[0], a[1], a[2], a[3], (unsigned)a[4]);
    return REAL(syscall)(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

/* ---- read, ioctl, close ---- */

static long read_event(int fd, void *buffer, size_t size)
{
    struct event *e = lookup(fd);
    int members = 0, n = 0;

    if (!e || e->failed)
        return e ? 0 : -EBADF;
    EACH_MEMBER(m, e)
        catch_up(m), members++;
    bool group = e->format & PERF_FORMAT_GROUP;
    struct event *first = group ? e->leader : e;
    u64 out[3 + 3 * members];

    out[n++] = group ? (u64)members : (u64)e->count;
    if (e->format & PERF_FORMAT_TOTAL_TIME_ENABLED)
        out[n++] = first->enabled;
    if (e->format & PERF_FORMAT_TOTAL_TIME_RUNNING)
        out[n++] = first->running;
    for (struct event *m = first; m; m = group ? m->member : NULL) {
        if (group)
            out[n++] = m->count;
        if (e->format & PERF_FORMAT_ID)
            out[n++] = m->id;
        if (e->format & FORMAT_LOST)
            out[n++] = 0;
    }
    if (size < n * sizeof *out)
        return -ENOSPC;
    memcpy(buffer, out, n * sizeof *out);
    note(&read_log, "read pmu=%s cpu=%d fd=%d values=%d\n", e->pmu->name, e->cpu, fd, group ? members : 1);
    return n * sizeof *out;
}

ssize_t read(int fd, void *buffer, size_t size)
{
    if (!lookup(fd))
        return REAL(read)(fd, buffer, size);
    enter();
    return leave(read_event(fd, buffer, size));
}

ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room)
{
    return size <= room && lookup(fd) ? read(fd, buffer, size) : REAL(__read_chk)(fd, buffer, size, room);
}

static long control_event(struct event *e, unsigned request, void *argument)
{
    if (!e)
        return -EBADF;
    if (request == PERF_EVENT_IOC_ID)
        return argument ? (memcpy(argument, &e->id, sizeof e->id), 0) : -EFAULT;
    if (request != PERF_EVENT_IOC_ENABLE && request != PERF_EVENT_IOC_DISABLE &&
        request != PERF_EVENT_IOC_RESET)
        return -ENOTTY;
    EACH_MEMBER(m, e)
        catch_up(m);
    EACH_MEMBER(m, e) {
        if (m != e && !((size_t)argument & PERF_IOC_FLAG_GROUP))
            continue;
        if (request == PERF_EVENT_IOC_RESET)
            m->count = 0;
        else if (request == PERF_EVENT_IOC_DISABLE)
            m->on = false;
        else if (m != m->leader || !(m->needs[0] & TOPDOWN_COUNTERS)) /* not if orphaned */
            m->on = true, m->failed = false;
    }
    reschedule(e->leader->hardware, e->cpu);
    return 0;
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list ap;

    va_start(ap, request);
    void *argument = va_arg(ap, void *);

    va_end(ap);
    if (!lookup(fd))
        return REAL(ioctl)(fd, request, argument);
    enter();
    return leave(control_event(lookup(fd), request, argument));
}

/* The siblings of a closed leader carry on alone, except for topdown-*. */
static void remove_event(struct event *e)
{
    struct event **link, *orphan;

    EACH_MEMBER(m, e)
        catch_up(m);
    for (link = &cpus[e->cpu].events; *link != e;)
        link = &(*link)->next;
    *link = e->next;
    if (e != e->leader) {
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a member is always on its leader's list */
        for (link = &e->leader->member; *link != e;)
            link = &(*link)->member;
        *link = e->member;
    } else {
        while ((orphan = e->member)) {
            e->member = orphan->member;
            orphan->leader = orphan, orphan->member = NULL;
            orphan->hardware = hardware_of(orphan);
            if (orphan->needs[0] & TOPDOWN_COUNTERS)
                orphan->on = false, orphan->failed = true;
        }
    }
    reschedule(e->leader->hardware, e->cpu);
    free(e);
}

int close(int fd)
{
    if (lookup(fd)) {
        enter();
        if (lookup(fd)) {
            note(&open_log, "close fd=%d\n", fd);
            remove_event(by_fd[fd]);
            by_fd[fd] = NULL;
        }
        leave(0);
    } else if (fd == open_log || fd == read_log) { /* a program closing all it has */
        *(fd == open_log ? &open_log : &read_log) = -1;
    }
    return REAL(close)(fd);
}

/* ---- Affinity: remembered for the calling thread, never applied ---- */

static __thread cpu_set_t affinity; /* empty means every online CPU */

int sched_setaffinity(pid_t pid, size_t size, const cpu_set_t *set)
{
    cpu_set_t wanted = { 0 };

    need_machine();
    memcpy(&wanted, set, size < sizeof wanted ? size : sizeof wanted);
    CPU_AND(&wanted, &wanted, &online);
    if (!CPU_COUNT(&wanted))
        return errno = EINVAL, -1;
    if (!pid || pid == gettid())
        affinity = wanted;
    return 0;
}

int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *set)
{
    bool restricted = (!pid || pid == gettid()) && CPU_COUNT(&affinity);

    need_machine();
    if (size * 8 < (size_t)ncpus)
        return errno = EINVAL, -1;
    memset(set, 0, size);
    memcpy(set, restricted ? &affinity : &online, size < sizeof online ? size : sizeof online);
    return 0;
}

int pthread_setaffinity_np(pthread_t thread, size_t size, const cpu_set_t *set)
{
    return sched_setaffinity(pthread_equal(thread, pthread_self()) ? 0 : -1, size, set) ? errno : 0;
}
