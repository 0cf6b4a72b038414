#include "tests/simulation/machine.h"

#include <stdio.h>

#include "config/settings.h"
#include "tests/unit/scratch_files.h"

#define PMUS "sys/bus/event_source/devices/"
#define CPUS "sys/devices/system/cpu/"

static char root[] = "/tmp/perfstatd-test-XXXXXX";

PRINTF(2, 3) static void write_file(const char *text, const char *name_format, ...)
{
    CLEANUP(buffer_done) Buffer path = { 0 };
    va_list arguments;

    buffer_printf(&path, "%s/", root);
    va_start(arguments, name_format);
    buffer_vprintf(&path, name_format, arguments);
    va_end(arguments);
    REQUIRE(text && buffer_text(&path), "out of memory");
    REQUIRE(scratch_file_write(path.data, text, strlen(text)), "cannot write %s", path.data);
}

static int socket_of(int cpu)
{
    return cpu / 2 % 2;
}

static int core_of(int cpu)
{
    return cpu % 2;
}

void machine_create(void)
{
    static const char *const digits[] = { "0", "1" }, *const siblings[] = { "0,4", "1,5", "2,6", "3,7" };

    REQUIRE(mkdtemp(root), "cannot make %s", root);
    write_file("0-7", CPUS "present");
    for (int cpu = 0; cpu < N_CPUS; cpu++) {
        write_file(digits[socket_of(cpu)], CPUS "cpu%d/topology/physical_package_id", cpu);
        write_file(digits[core_of(cpu)], CPUS "cpu%d/topology/core_id", cpu);
        write_file(siblings[cpu % 4], CPUS "cpu%d/topology/thread_siblings_list", cpu);
    }
    write_file("1", PMUS "software/type");
    write_file("4", PMUS "cpu/type");
    write_file("config:0-7", PMUS "cpu/format/event");
}

void machine_remove(void)
{
    scratch_tree_remove(root);
}

static bool lies_in(int cpu, const Place *place)
{
    switch (place->scope) {
    case SCOPE_CPU:
        return cpu == place->id;
    case SCOPE_CORE:
        return socket_of(cpu) == place->socket && core_of(cpu) == place->id;
    case SCOPE_DIE:
        return socket_of(cpu) == place->socket;
    case SCOPE_SOCKET:
        return socket_of(cpu) == place->id;
    default:
        return true;
    }
}

Mask machine_cpus_at(const Place *place)
{
    Mask cpus = 0;

    for (int cpu = 0; cpu < N_CPUS; cpu++)
        cpus |= (Mask)lies_in(cpu, place) << cpu;
    return cpus;
}

static void print_cpus(Buffer *out, Mask cpus)
{
    CpuSet set = { 0 };

    FOR_EACH_BIT(cpu, cpus)
        cpu_set_add(&set, cpu);
    cpu_set_print(&set, out);
}

static void print_group(Buffer *out, Mask events)
{
    const char *before = "\"{";

    FOR_EACH_BIT(event, events) {
        buffer_printf(out, "%s%s", before, event_name(event));
        before = ",";
    }
    buffer_add(out, events ? "}\"," : "");
}

static void print_settings(Buffer *out, const Choices *choices)
{
    buffer_add(out, "{\"cpus\": \"");
    print_cpus(out, choices->cpus);
    buffer_printf(out, "\", \"interval\": \"%s\", \"window\": \"%s\", ",
                  duration_text(choices->interval).text, duration_text(choices->window).text);
    if (choices->budget > 0)
        buffer_printf(out, "\"counter_budget\": %u, ", choices->budget);

    buffer_add(out, "\"events\": [");
    for (size_t i = 0; i < ELEMENTS(choices->groups); i++)
        print_group(out, choices->groups[i]);
    buffer_add(out, "], \"define\": [");
    FOR_EACH_BIT(event, choices->events)
        buffer_printf(out, "{\"MetricName\": \"%s" RATE_SUFFIX "\", \"MetricExpr\": \"%s / duration_time\"},",
                      event_name(event), event_name(event));
    if (HAS(choices->events, NUMERATOR) && HAS(choices->events, DENOMINATOR))
        buffer_printf(out, "{\"MetricName\": \"ratio\", \"MetricExpr\": \"%s / %s\"}", event_name(NUMERATOR),
                      event_name(DENOMINATOR));
    buffer_add(out, "]}");
}

Plan *machine_plan(const Choices *choices, Prober *prober)
{
    CLEANUP(buffer_done) Buffer online = { 0 };
    CLEANUP(buffer_done) Buffer json = { 0 };
    CLEANUP(settings_freep) Settings *settings = NULL;
    CLEANUP(host_freep) Host *host = NULL;
    char path[sizeof(root) + 16];
    Error error = { "" };
    Plan *plan = NULL;

    print_cpus(&online, world.online);
    print_settings(&json, choices);
    write_file(buffer_text(&online), CPUS "online");
    write_file(buffer_text(&json), "perfstatd.json");
    trace("  online: %s; settings: %s", online.data, json.data);

    snprintf(path, sizeof(path), "%s/perfstatd.json", root);
    REQUIRE(settings_load(&settings, &(SettingsSource){ .file = path }, &error) == 0 &&
                host_read(&host, root, "GenuineIntel-6-1-0", &error) == 0,
            "%s", error.message);
    PlanRequest request = settings_request(settings);
    request.metrics.n = 0;

    world.probing = true;
    REQUIRE(plan_build(&plan, &request, host, &(Catalog){ 0 }, prober, &error) == 0, "%s", error.message);
    world.probing = false;
    return plan;
}
