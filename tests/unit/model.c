#include <linux/perf_event.h>

#include "tests/unit/fixture.h"

double model_rate(uint64_t config, int cpu)
{
    return 1e6 * (double)(config % 256 + 1) * (cpu + 1);
}

static bool is_core(const EventCode *code)
{
    return code->type == MODEL_CORE_TYPE || code->type == PERF_TYPE_HARDWARE;
}

static bool is_uncore(const EventCode *code)
{
    return code->type >= 20;
}

static unsigned count_members(int leader, bool (*is_counted)(const EventCode *))
{
    unsigned n = 0;

    for (int fd = 0; fd < model.end; fd++)
        n += model.events[fd].open && model.events[fd].leader == leader && is_counted(&model.events[fd].code);
    return n;
}

size_t model_count_open(void)
{
    size_t n = 0;

    for (int fd = 0; fd < MODEL_EVENTS; fd++)
        n += model.events[fd].open;
    return n;
}

/* Each group is taken to fill the PMU. */
static double share_by_rotation(int cpu)
{
    unsigned n_events = 0, n_groups = 0;

    for (int fd = 0; fd < model.end; fd++) {
        const ModelEvent *event = &model.events[fd];

        if (!event->open || event->cpu != cpu || !is_core(&event->code) ||
            !model.events[event->leader].enabled)
            continue;
        n_events++;
        n_groups += event->leader == fd;
    }
    return model.rotates && n_events > model.counters ? 1.0 / n_groups : 1;
}

int model_read_cpu_times(Kernel *kernel, CpuTimes *times)
{
    const uint64_t tick = 10 * MILLISECOND;

    if (!times->by_cpu)
        *times = (CpuTimes){ .by_cpu = calloc(CPU_LIMIT, sizeof(*times->by_cpu)), .fd = -1 };
    if (!times->by_cpu)
        return -ENOMEM;
    for (int cpu = 0; cpu < MODEL_CPUS; cpu++)
        times->by_cpu[cpu].busy = model.busy_time / tick * tick;
    return 0;
}

void model_advance(uint64_t duration)
{
    double shares[MODEL_CPUS];

    model.now += duration;
    model.busy_time += (uint64_t)((double)duration * MIN(model.load, 1));
    for (int cpu = 0; cpu < MODEL_CPUS; cpu++) {
        shares[cpu] = share_by_rotation(cpu);
        model.rotated += shares[cpu] < 1 ? duration : 0;
    }
    for (ModelEvent *event = model.events; event < model.events + model.end; event++) {
        if (!event->open || event->dead || !model.events[event->leader].enabled)
            continue;

        unsigned needed = count_members(event->leader, is_core);
        double share = needed == 0 ? 1 : needed + model.held > model.counters ? 0 : model.share[event->cpu];
        share *= needed == 0 ? 1 : shares[event->cpu];
        if (count_members(event->leader, is_uncore) > model.uncore_counters)
            share = 0;
        if (model.now - event->opened_at < model.first_turn || event->is_elsewhere)
            share = 0;
        event->time_enabled += duration;
        event->time_running += (uint64_t)((double)duration * share);
        event->value += (uint64_t)(model_rate(event->code.config[0], event->cpu) * model.load * share *
                                   ((double)duration / SECOND));
    }
}

void model_unplug(int cpu)
{
    for (int fd = 0; fd < MODEL_EVENTS; fd++)
        if (model.events[fd].open && model.events[fd].cpu == cpu) {
            model.events[fd].dead = true;
            model.events[fd].leader = fd;
        }
}

static int model_open(Kernel *kernel, const EventCode *code, Target target, int leader, bool enabled)
{
    int fd = 0, cpu = MAX(target.cpu, 0);

    if (model.open_error)
        return model.open_error;
    if (model.refuses_guests && is_core(code) && !(code->flags & EVENT_EXCLUDE_GUEST))
        return -EOPNOTSUPP;
    if (leader >= 0 && is_core(code) && count_members(leader, is_core) >= model.counters)
        return -EINVAL;
    while (fd < MODEL_EVENTS && model.events[fd].open)
        fd++;
    if (fd == MODEL_EVENTS)
        return -EMFILE;
    model.end = MAX(model.end, fd + 1);
    model.events[fd] = (ModelEvent){
        .open = true,
        .enabled = enabled,
        .is_elsewhere = target.kind == TARGET_TASK && cpu > 0,
        .cpu = cpu,
        .leader = leader < 0 ? fd : leader,
        .code = *code,
        .id = ++model.opens,
        .value = model.first_value,
        .opened_at = model.now,
    };
    return fd;
}

static ssize_t model_read(Kernel *kernel, int fd, void *buffer, size_t size)
{
    const ModelEvent *leader = &model.events[fd];
    GroupReading reading = { 0, leader->time_enabled, leader->time_running, { 0 } };

    if (model.read_error)
        return model.read_error;

    /* Members come in the order of opening, which is that of their descriptors. */
    for (int member = 0; member < MODEL_EVENTS; member++)
        if (model.events[member].open && model.events[member].leader == fd)
            reading.values[reading.n++] = model.events[member].value;
    if (size < group_reading_size(reading.n))
        return -ENOSPC;
    memcpy(buffer, &reading, group_reading_size(reading.n));
    if (model.reads_until_stall > 0 && --model.reads_until_stall == 0)
        model_advance(100 * MILLISECOND);
    return (ssize_t)group_reading_size(reading.n);
}

static int model_set_enabled(Kernel *kernel, int fd, bool enabled)
{
    model.events[fd].enabled = enabled;
    model.switches++;
    return 0;
}

static int model_identify(Kernel *kernel, int fd, uint64_t *id)
{
    *id = model.events[fd].id;
    return 0;
}

static void model_close(Kernel *kernel, int fd)
{
    cr_expect(model.events[fd].open, "descriptor %d was closed twice", fd);
    model.events[fd].open = false;
}

static uint64_t model_now(Kernel *kernel)
{
    return model.now;
}

static void model_sleep(Kernel *kernel, uint64_t duration)
{
    model_advance(duration);
}

Model model = {
    .kernel = { .open = model_open,
                .read = model_read,
                .set_enabled = model_set_enabled,
                .identify = model_identify,
                .close = model_close,
                .now = model_now,
                .sleep = model_sleep },
    .now = HOUR,
    .counters = 4,
    .uncore_counters = 3,
    .load = 1,
    .share = { 1, 1, 1, 1, 1, 1, 1, 1 },
};
