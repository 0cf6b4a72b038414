/* perfstatctl status and get. */
#include <math.h>
#include <stdio.h>

#include "core/base/duration.h"
#include "core/base/text.h"
#include "daemon/ctl/client.h"
#include "daemon/ctl/output.h"

static void add_list(TextTable *table, const char *title, const cJSON *properties, const char *key)
{
    const cJSON *list = member(properties, key), *item;

    cJSON_ArrayForEach(item, list)
        text_table_add(table, "%s\t%s", item == list->child ? title : "", cJSON_GetStringValue(item) ?: "");
}

static void add_pauses(TextTable *table, const cJSON *properties)
{
    const cJSON *pauses = member(properties, "Pauses"), *pause;

    cJSON_ArrayForEach(pause, pauses) {
        const char *reason = item_text(pause, 0);
        double ends = item_number(pause, 2) * MICROSECOND;

        if (ends > 0)
            text_table_add(table, "Paused\t%s (%.0f s left)", reason,
                           fmax(ends - (double)monotonic_now(), 0) / SECOND);
        else
            text_table_add(table, "Paused\t%s (until its client is done)", reason);
    }
}

static void add_watches(TextTable *table, const cJSON *properties)
{
    const cJSON *watches = member(properties, "Watches"), *watch;

    cJSON_ArrayForEach(watch, watches)
        text_table_add(table, "%s\tprocess %.0f (%s), threads: %.0f",
                       watch == watches->child ? "Watching" : "", item_number(watch, 0),
                       name_text(item_text(watch, 1)).text, item_number(watch, 2));
}

static bool have_one_cause(const cJSON *metric, const cJSON *other)
{
    return text_equal(member_text(metric, "detail"), member_text(other, "detail"));
}

static bool is_first_with_its_cause(const cJSON *metric, const cJSON *metrics)
{
    for (const cJSON *earlier = metrics->child; earlier != metric; earlier = earlier->next)
        if (have_one_cause(metric, earlier))
            return false;
    return true;
}

/* Metrics that are missing for one cause share a line. */
static void add_missing(TextTable *table, const cJSON *metrics)
{
    CLEANUP(buffer_done) Buffer names = { 0 };
    const cJSON *metric;

    cJSON_ArrayForEach(metric, metrics) {
        const char *reason = member_text(metric, "reason"), *detail = member_text(metric, "detail");

        if (!*detail || text_equal(reason, "paused") || !is_first_with_its_cause(metric, metrics))
            continue;
        for (const cJSON *other = metric; other; other = other->next)
            if (have_one_cause(metric, other))
                buffer_printf(&names, "%s%s", other == metric ? "Missing\t" : ", ",
                              member_text(other, "metric"));
        text_table_take_line(table, &names);
        text_table_add(table, "\t  %s: %s", reason, detail);
    }
}

static int print_status(const cJSON *properties, const cJSON *metrics)
{
    CLEANUP(text_table_done) TextTable table = { .alignment = "ll", .uncut = true };
    const char *catalog = member_text(properties, "Catalog"),
               *last_error = member_text(properties, "LastError");
    double coverage = NAN;
    size_t available = 0;
    const cJSON *metric;

    cJSON_ArrayForEach(metric, metrics) {
        available += text_equal(member_text(metric, "reason"), "ok");
        coverage = fmin(coverage, member_number(metric, "coverage"));
    }

    text_table_add(&table, "State\t%s", member_text(properties, "State"));
    add_pauses(&table, properties);
    if (*last_error)
        text_table_add(&table, "Last error\t%.*s", (int)strcspn(last_error, "\n"), last_error);
    text_table_add(&table, "Version\t%s", member_text(properties, "Version"));
    text_table_add(&table, "Processor\t%s (%s)", member_text(properties, "CpuModel"),
                   member_text(properties, "CpuId"));
    text_table_add(&table, "Catalog\t%s", *catalog ? catalog : "none");
    text_table_add(&table, "CPUs\t%s", member_text(properties, "Cpus"));
    text_table_add(&table, "Samples\t%.0f, one every %g s; gauges cover %g s",
                   member_number(properties, "SamplesTaken"), member_number(properties, "IntervalUSec") / 1e6,
                   member_number(properties, "WindowUSec") / 1e6);
    double descriptors = member_number(properties, "Descriptors");
    double groups = member_number(properties, "Groups");
    text_table_add(&table, "Counters\t%.0f descriptor%s in %.0f group%s", descriptors,
                   descriptors == 1 ? "" : "s", groups, groups == 1 ? "" : "s");
    text_table_add(&table, "Metrics\t%zu of %d available", available, cJSON_GetArraySize(metrics));
    if (!isnan(coverage))
        text_table_add(&table, "Coverage\t%.0f%% at the lowest", 100 * coverage);
    add_watches(&table, properties);
    add_list(&table, "Listening", properties, "Listen");
    text_table_add(&table, "Settings\thash %s", member_text(properties, "ConfigHash"));
    add_list(&table, "", properties, "ConfigFiles");
    add_missing(&table, metrics);
    add_list(&table, "Notes", properties, "Notes");
    return text_table_print(&table);
}

static int command_status(Invocation *invocation)
{
    CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    CLEANUP(cJSON_Deletep) cJSON *properties = NULL, *metrics = NULL;

    int r = client_connect(&bus, invocation);
    if (r == 0)
        r = client_get_properties(bus, &properties, invocation->error);
    if (r < 0 || invocation->json)
        return r < 0 ? r : print_json_tree(properties);
    r = client_call(bus, "ListMetrics", &metrics, invocation->error, "");
    return r < 0 ? r : print_status(properties, metrics);
}

const Command status_command = {
    .name = "status",
    .summary = "Show the daemon's state, and what is missing",
    .run = command_status,
};

/* A flag that was not given is -1, which stands for all. */
static int parse_id(const Invocation *invocation, const char *flag, int32_t *id)
{
    const char *text = invocation_flag(invocation, flag);
    uint64_t number = 0;

    *id = -1;
    if (!text || text_equal(text, "-1"))
        return 0;
    if (text_to_u64(text, &number) < 0 || number > INT32_MAX)
        return error_set(invocation->error, -EINVAL, "--%s: expected a number, not '%s'", flag, text);
    *id = (int32_t)number;
    return 0;
}

static int print_values(const Invocation *invocation, const cJSON *values)
{
    CLEANUP(text_table_done) TextTable table = { .alignment = "lrll" };
    const cJSON *value;

    if (invocation->json)
        return print_json_items(values);
    cJSON_ArrayForEach(value, values)
        text_table_add_value(&table, value, true);
    return text_table_print(&table);
}

/* For a process or a thread, GetMetrics itself tells why it has no value. */
static int get_for_task(const Invocation *invocation, sd_bus *bus, const char *scope, int32_t id, int32_t cpu)
{
    CLEANUP(cJSON_Deletep) cJSON *values = NULL;

    int r = client_call(bus, "GetMetrics", &values, invocation->error, "a{sv}", 4, "metric", "s",
                        invocation->arguments[0], "scope", "s", scope, "id", "i", id, "cpu", "i", cpu);
    return r < 0 ? r : print_values(invocation, values);
}

static int command_get(Invocation *invocation)
{
    CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    CLEANUP(cJSON_Deletep) cJSON *values = NULL;
    const char *name = invocation->arguments[0];
    const char *typed_pid = invocation_flag(invocation, "pid");
    Error *error = invocation->error;
    int32_t cpu, thread;
    pid_t pid = 0;

    if (typed_pid && (invocation_flag(invocation, "cpu") || invocation_flag(invocation, "thread")))
        return error_set(error, -EINVAL,
                         "--pid is for a whole process, and takes neither --cpu nor --thread");
    int r = parse_id(invocation, "cpu", &cpu);
    if (r == 0)
        r = parse_id(invocation, "thread", &thread);
    if (r == 0 && typed_pid)
        r = pid_parse(typed_pid, &pid, error);
    if (r == 0)
        r = client_connect(&bus, invocation);
    if (r < 0)
        return r;
    if (pid != 0)
        return get_for_task(invocation, bus, "process", pid, cpu);
    if (thread != -1)
        return get_for_task(invocation, bus, "thread", thread, cpu);

    /* A value may turn up between the two calls, so the first gets a second try. */
    for (int tries = 0; r == 0 && tries < 2; tries++) {
        cJSON_Delete(STEAL(values));
        r = client_call(bus, "GetMetrics", &values, error, "a{sv}", 3, "metric", "s", name, "scope", "s",
                        cpu == -1 ? "system" : "cpu", "id", "i", MAX(cpu, 0));
        if (values && values->child)
            return print_values(invocation, values);

        /* This one knows why there is none. */
        r = r ?: client_call(bus, "ComputeMetric", NULL, error, "sii", name, cpu, thread);
    }
    return r ?: error_set(error, -ENODATA, "metric '%s' has no value just now", name);
}

static const Flag get_flags[] = {
    { "cpu", 'C', "N", .help = "the value for this CPU" },
    { "thread", 0, "TID", .help = "the value for this thread of a watched process" },
    { "pid", 'p', "PID", "the value for this watched process", .only_once = true },
    { 0 },
};

const Command get_command = {
    .name = "get",
    .usage = "METRIC [--cpu N] [--thread TID] [-p PID]",
    .summary = "Show one metric's current value",
    .flags = get_flags,
    .least_arguments = 1,
    .most_arguments = 1,
    .run = command_get,
};
