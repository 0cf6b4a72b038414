#include "tests/fuzz/machine.h"

#include "core/base/duration.h"

static const char *const files[][2] = {
    { CPUS "online", "0-1" },
    { PMUS "software/type", "1" },
    { PMUS "tracepoint/type", "2" },
    { PMUS "cpu/type", "4" },
    { PMUS "cpu/format/event", "config:0-7,32-35" },
    { PMUS "cpu/format/umask", "config:8-15" },
    { PMUS "cpu/format/edge", "config:18" },
    { PMUS "cpu/format/cmask", "config:24-31" },
    { PMUS "cpu/format/ldlat", "config1:0-15" },
    { PMUS "cpu/events/cpu-cycles", "event=0x3c" },
    { PMUS "cpu/events/mem-loads", "event=0xcd,umask=0x1,ldlat=?" },
    { PMUS "cpu/events/slots", "event=0,umask=0x4" },
    { PMUS "cpu/events/topdown-retiring", "event=0,umask=0x80" },
    { PMUS "uncore_imc_0/type", "20" },
    { PMUS "uncore_imc_0/cpumask", "0" },
    { PMUS "uncore_imc_0/identifier", "v1" },
    { PMUS "uncore_imc_0/format/event", "config:0-7" },
    { PMUS "uncore_imc_0/events/reads", "event=4" },
    { PMUS "uncore_imc_1/type", "21" },
    { PMUS "uncore_imc_1/cpumask", "0" },
    { PMUS "uncore_imc_1/format/event", "config:0-7" },
    { PMUS "uncore_imc_1/events/reads", "event=4" },
    { "sys/kernel/tracing/available_events", "sched:sched_switch\nsched:sched_wakeup\n" },
    { "sys/kernel/tracing/events/sched/sched_switch/id", "300" },
    { "sys/kernel/tracing/events/sched/sched_wakeup/id", "301" },
};

const Host *machine_host(void)
{
    static Host *host;
    Error error;

    if (!host) {
        for (size_t i = 0; i < ELEMENTS(files); i++)
            scratch_write_text(files[i][0], files[i][1]);
        require(host_read(&host, scratch_root(), "GenuineIntel-6-8F-4", &error) == 0);
    }
    return host;
}

static uint64_t clock_now;
static int last_fd;

static int open_counter(Kernel *kernel, const EventCode *code, Target target, int leader, bool enabled)
{
    return ++last_fd;
}

static ssize_t read_group(Kernel *kernel, int fd, void *buffer, size_t size)
{
    GroupReading reading = { (size - group_reading_size(0)) / sizeof(uint64_t), clock_now, clock_now, { 0 } };

    require(size <= sizeof(reading));
    for (size_t i = 0; i < reading.n; i++)
        reading.values[i] = clock_now;
    memcpy(buffer, &reading, size);
    return (ssize_t)size;
}

static int set_enabled(Kernel *kernel, int fd, bool enabled)
{
    return 0;
}

static int identify(Kernel *kernel, int fd, uint64_t *id)
{
    *id = (uint64_t)fd;
    return 0;
}

static void close_counter(Kernel *kernel, int fd)
{
}

static uint64_t now(Kernel *kernel)
{
    return clock_now;
}

static void pass_time(Kernel *kernel, uint64_t duration)
{
    clock_now += duration;
}

static Kernel the_kernel = { .open = open_counter,
                             .read = read_group,
                             .set_enabled = set_enabled,
                             .identify = identify,
                             .close = close_counter,
                             .now = now,
                             .sleep = pass_time };

Kernel *machine_kernel(void)
{
    clock_now = HOUR;
    last_fd = 1000;
    return &the_kernel;
}

Plan *machine_plan(const PlanRequest *request, const Catalog *catalog)
{
    Prober *prober = prober_new(&the_kernel);
    Error error = { "" };
    Plan *plan = NULL;

    require(prober);
    refused(plan_build(&plan, request, machine_host(), catalog, prober, &error), &error);
    prober_free(prober);
    return plan;
}
