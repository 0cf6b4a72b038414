#include "tests/simulation/scaling/cpu.h"

#include <linux/perf_event.h>
#include <math.h>

#define TICK (4 * MILLISECOND)
#define INTERRUPT (5 * MICROSECOND)
#define CYCLES_PER_NANOSECOND 3.0

enum { MOST_DESCRIPTORS = 64, HOUSEKEEPER = MOST_TASKS, NO_TASK };

typedef struct Descriptor {
    bool is_open, is_enabled, is_active;
    EventCode code;
    int leader;
    uint64_t place; /* in the queue of groups */
    uint64_t enabled, running;
    double count;
    Seen seen[MOST_TASKS];
} Descriptor;

typedef struct Worker {
    Task task;
    uint64_t starts_at; /* its present or next burst */
    unsigned short random[3];
} Worker;

Processor processor;

static struct {
    Descriptor descriptors[MOST_DESCRIPTORS];
    int end; /* of those that have been used */
    uint64_t last_place;
    bool must_rotate;
    bool has_timer; /* for the rotation. It stops when it finds nothing to rotate */

    Worker workers[NO_TASK];
    size_t running;
    uint64_t ticked_at, busy_time;
    CpuHistory history;
    unsigned short random[3];
} state;

#define FOR_EACH_DESCRIPTOR(each)                                                                \
    for (Descriptor *each = state.descriptors; (each) < state.descriptors + state.end; (each)++) \
        if ((each)->is_open)

/* The PMU. */

static bool takes_counter(const EventCode *code)
{
    return code->type == CORE_TYPE || code->type == PERF_TYPE_HARDWARE;
}

static unsigned counters_needed(int leader)
{
    unsigned n = 0;

    FOR_EACH_DESCRIPTOR(member)
    n += member->leader == leader && takes_counter(&member->code);
    return n;
}

/* The enabled group with hardware events that comes next in the queue after that place, or NULL. */
static Descriptor *next_in_queue(uint64_t place)
{
    Descriptor *next = NULL;

    FOR_EACH_DESCRIPTOR(each)
    if (each->place > place && each->is_enabled && takes_counter(&each->code) &&
        (!next || each->place < next->place))
        next = each;
    return next;
}

/* Groups go on the counters in their order, until one does not fit. */
static void schedule_groups(void)
{
    unsigned used = 0;

    FOR_EACH_DESCRIPTOR(each)
    each->is_active = each->is_enabled;
    for (Descriptor *group = next_in_queue(0); group; group = next_in_queue(group->place)) {
        used += counters_needed(group->leader);
        group->is_active = used <= N_COUNTERS;
    }
    state.must_rotate = used > N_COUNTERS;
    state.has_timer |= state.must_rotate;
}

static void rotate_groups(void)
{
    Descriptor *first = next_in_queue(0);

    if (first)
        first->place = ++state.last_place;
    schedule_groups();
}

/* Lets time pass, in which a task works, the kernel does (NO_TASK), or nobody. */
static void pass(uint64_t duration, size_t task, bool is_halted)
{
    double cycles = is_halted ? 0 : CYCLES_PER_NANOSECOND * (double)duration;
    bool in_kernel = task == NO_TASK || state.workers[task].task.in_kernel;
    double instructions = cycles * (in_kernel ? 0.5 : 2);
    size_t owner = state.running; /* an interrupt counts for the cgroup that it hits */

    processor.now += duration;
    processor.instructions += instructions;
    state.busy_time += owner == NO_TASK ? 0 : duration;
    if (owner < MOST_TASKS) {
        processor.task_instructions[owner] += instructions;
        processor.task_time[owner] += duration;
    }

    FOR_EACH_DESCRIPTOR(each)
    {
        const Descriptor *leader = &state.descriptors[each->leader];
        double count = each->code.type == CORE_TYPE ? instructions : cycles;

        each->enabled += leader->is_enabled ? duration : 0;
        if (!leader->is_active)
            continue;
        each->running += duration;
        each->count += count;
        if (owner < MOST_TASKS) {
            each->seen[owner].count += count;
            each->seen[owner].running += duration;
        }
    }
}

static void interrupt(void)
{
    processor.interrupts++;
    pass(INTERRUPT, NO_TASK, false);
}

Seen cpu_take_seen(int fd, size_t task)
{
    Seen seen = state.descriptors[fd].seen[task];

    state.descriptors[fd].seen[task] = (Seen){ 0 };
    return seen;
}

/* The scheduler. */

static bool is_runnable(size_t task)
{
    return task != NO_TASK && state.workers[task].starts_at <= processor.now;
}

static void run_next_task(void)
{
    size_t last = state.running;

    state.running = NO_TASK;
    for (size_t step = NO_TASK; step > 0; step--)
        if (is_runnable((last + step) % NO_TASK))
            state.running = (last + step) % NO_TASK;
}

static void end_bursts(void)
{
    for (Worker *worker = state.workers; worker < state.workers + NO_TASK; worker++) {
        const Task *task = &worker->task;

        if (worker->starts_at > processor.now || worker->starts_at + task->burst > processor.now)
            continue;
        double sleep =
            (double)(task->period - task->burst) * (task->varies ? 0.5 + erand48(worker->random) : 1);
        worker->starts_at += task->burst + (uint64_t)sleep;
    }
}

/* The daemon takes up to a millisecond to get a CPU. */
static void on_timer(uint64_t time_on_cpu)
{
    ActivityLook look = { processor.now, TICK, state.running == NO_TASK ? 0 : (uint32_t)state.running + 1,
                          time_on_cpu };

    interrupt();
    if (activity_look_at_cpu(&state.history, &processor.signals[0], &look) &&
        processor.alarm_at == UINT64_MAX)
        processor.alarm_at = processor.now + (uint64_t)(pow(erand48(state.random), 2) * MILLISECOND);
}

static uint64_t next_event(uint64_t limit)
{
    uint64_t next = limit;

    if (state.running != NO_TASK || state.has_timer)
        next = MIN(next, MAX(state.ticked_at + TICK, roundup(processor.now, TICK)));
    for (size_t task = 0; task < NO_TASK; task++) {
        const Worker *worker = &state.workers[task];

        next = MIN(next, worker->starts_at + (is_runnable(task) ? worker->task.burst : 0));
    }
    return MAX(next, processor.now);
}

void cpu_run_until(uint64_t time)
{
    static uint64_t came_on_at;

    while (processor.now < MIN(time, processor.alarm_at)) {
        size_t before = state.running;
        bool ticks = state.running != NO_TASK || state.has_timer;

        pass(next_event(MIN(time, processor.alarm_at)) - processor.now, state.running,
             state.running == NO_TASK);
        end_bursts();
        if (ticks && processor.now % TICK == 0 && processor.now > state.ticked_at) {
            state.ticked_at = processor.now;
            on_timer(processor.now - came_on_at);
            state.has_timer = state.must_rotate;
            if (state.must_rotate)
                rotate_groups();
            run_next_task();
        } else if (!is_runnable(state.running)) {
            run_next_task();
        }
        if (state.running != before)
            came_on_at = processor.now;
    }
}

static void start_worker(size_t index, const Task *task, long seed)
{
    Worker *worker = &state.workers[index];

    *worker = (Worker){ .task = *task, .random = { (unsigned short)seed, (unsigned short)index, 7 } };
    erand48(worker->random);
    worker->starts_at =
        processor.now + (uint64_t)(erand48(worker->random) * (double)(task->period - task->burst));
}

void cpu_start_load(const Load *load)
{
    for (size_t i = 0; i < load->n; i++)
        start_worker(i, &load->tasks[i], load->seed);
}

/* The system calls. Each interrupts the CPU, but for a read of a group that is off the counters. */

static int cpu_open(Kernel *kernel, const EventCode *code, Target target, int leader, bool enabled)
{
    int fd = 0;

    if (leader >= 0 && counters_needed(leader) + takes_counter(code) > N_COUNTERS)
        return -EINVAL;
    while (fd < MOST_DESCRIPTORS && state.descriptors[fd].is_open)
        fd++;
    if (fd == MOST_DESCRIPTORS)
        return -EMFILE;

    state.end = MAX(state.end, fd + 1);
    state.descriptors[fd] = (Descriptor){ .is_open = true, .code = *code, .leader = leader };
    if (leader < 0) {
        state.descriptors[fd].leader = fd;
        state.descriptors[fd].place = ++state.last_place;
        state.descriptors[fd].is_enabled = enabled;
    }
    schedule_groups();
    return fd;
}

static ssize_t cpu_read(Kernel *kernel, int fd, void *buffer, size_t size)
{
    const Descriptor *leader = &state.descriptors[fd];
    GroupReading *reading = buffer;

    /* One interrupt serves all that a sample reads, as with the BPF reader. */
    processor.interrupts += leader->is_active && takes_counter(&leader->code);
    reading->n = 0;
    reading->enabled = leader->enabled;
    reading->running = leader->running;
    FOR_EACH_DESCRIPTOR(member)
    if (member->leader == fd)
        reading->values[reading->n++] = (uint64_t)member->count;
    return (ssize_t)group_reading_size(reading->n);
}

/* Counters that become free stay so until something is enabled or rotated. */
static int cpu_set_enabled(Kernel *kernel, int fd, bool enabled)
{
    interrupt();
    state.descriptors[fd].is_enabled = enabled;
    if (enabled)
        schedule_groups();
    else
        state.descriptors[fd].is_active = false;
    return 0;
}

static void cpu_close(Kernel *kernel, int fd)
{
    state.descriptors[fd].is_open = false;
}

static uint64_t cpu_now(Kernel *kernel)
{
    return processor.now;
}

static void cpu_sleep(Kernel *kernel, uint64_t duration)
{
    cpu_run_until(processor.now + duration);
}

/* As in /proc/stat, in steps of 10 ms. */
static int cpu_read_times(Kernel *kernel, CpuTimes *times)
{
    if (!times->by_cpu)
        *times = (CpuTimes){ .by_cpu = calloc(CPU_LIMIT, sizeof(*times->by_cpu)), .fd = -1 };
    if (!times->by_cpu)
        return -ENOMEM;
    times->by_cpu[0].busy = state.busy_time - state.busy_time % (10 * MILLISECOND);
    return 0;
}

void cpu_begin(long seed)
{
    static const Task housekeeping = { 100 * MICROSECOND, 200 * MILLISECOND, .in_kernel = true,
                                       .varies = true };

    processor = (Processor){
        .kernel = { .open = cpu_open,
                    .read = cpu_read,
                    .set_enabled = cpu_set_enabled,
                    .close = cpu_close,
                    .now = cpu_now,
                    .sleep = cpu_sleep,
                    .read_cpu_times = cpu_read_times },
        .now = HOUR + (uint64_t)seed * 7654321,
        .alarm_at = UINT64_MAX,
    };
    memset(&state, 0, sizeof(state));
    state.running = NO_TASK;
    state.random[0] = (unsigned short)seed;
    for (size_t task = 0; task < MOST_TASKS; task++)
        state.workers[task].starts_at = UINT64_MAX;
    start_worker(HOUSEKEEPER, &housekeeping, seed);
}
