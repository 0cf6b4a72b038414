/*
 * Turns the flags of stat into a Request. They have to suit scripts that were written for perf stat, so what
 * one means often depends on the others:
 *
 *                      counts                  prints
 *     (nothing)        the host                each interval, until it is interrupted
 *     -a               the host                one total
 *     COMMAND          the command             one total
 *     -a COMMAND       the host                one total, for as long as the command runs
 *
 * -p, -t and -G choose something else to count, and then a command only sets the time. -I and --count always
 * bring intervals, and --timeout one total. -C counts the host, even with a command. -x and -j bring the rest
 * of perf's defaults: one total, and its usual events.
 */
#include "daemon/ctl/stat/request.h"

#include "core/diagnose/compare.h"

/* -I 5 may well be meant as seconds. */
enum { LEAST_BARE_MILLISECONDS = 100 };

static int refuse(const Invocation *invocation, const char *message)
{
    return error_set(invocation->error, -EINVAL, "%s", message);
}

static bool has_flag(const Invocation *invocation, const char *name)
{
    return invocation_flag(invocation, name) != NULL;
}

static bool is_bare_number(const char *text)
{
    return *text && text[strspn(text, "0123456789.")] == '\0';
}

/* The length of a list's first item. Commas within an event, as in {a,b} and pmu/a,b/, do not end it. */
static size_t event_length(const char *list)
{
    bool in_braces = false, in_slashes = false;
    size_t length = 0;

    for (; list[length]; length++) {
        char c = list[length];

        if (c == ',' && !in_braces && !in_slashes)
            break;
        if (c == '{' || c == '}')
            in_braces = c == '{';
        if (c == '/')
            in_slashes = !in_slashes;
    }
    return length;
}

static size_t word_length(const char *list)
{
    return strcspn(list, ",");
}

/* Appends the items of lists such as "a,b". */
static int split(Arena *arena, const Strings *lists, size_t (*item_length)(const char *list), Strings *items)
{
    FOR_EACH(list, *lists)
        for (const char *rest = *list; rest;) {
            size_t length = item_length(rest);
            char *item = arena_strndup(arena, rest, length);

            if (!item || array_push(arena, items, text_trim(item)) < 0)
                return -ENOMEM;
            rest = rest[length] == ',' ? rest + length + 1 : NULL;
        }
    return 0;
}

static int load_settings(Invocation *invocation)
{
    SettingsSource *source = &invocation->line.settings;

    /* A bare number is milliseconds in perf's -I, but the settings would take it for seconds. */
    FOR_EACH(override, source->overrides) {
        const char *number = override->value;

        if (!text_equal(override->key, "interval") || !is_bare_number(number))
            continue;
        if (strtod(number, NULL) < LEAST_BARE_MILLISECONDS)
            return error_set(invocation->error, -EINVAL, "-I %s is ambiguous; write %ss or %sms", number,
                             number, number);
        override->value = arena_printf(&invocation->line.arena, "%sms", number);
        if (!override->value)
            return -ENOMEM;
    }

    /* What the daemon is set to measure has no bearing on stat, unless --config asks for that. */
    source->only_definitions = !source->file;
    return settings_load(&invocation->settings, source, invocation->error);
}

static int choose_format(Request *request, const Invocation *invocation)
{
    const char *separator = invocation_flag(invocation, "field-separator");
    size_t n_chosen = 0;

    request->format = FORMAT_PEOPLE;
    if (invocation->json) {
        request->format = FORMAT_JSON;
        n_chosen++;
    }
    if (has_flag(invocation, "json-output")) {
        request->format = FORMAT_PERF_JSON;
        n_chosen++;
    }
    if (separator) {
        request->format = FORMAT_PERF_CSV;
        request->separator = text_equal(separator, "\\t") ? "\t" : separator;
        n_chosen++;
    }

    if (n_chosen > 1)
        return refuse(invocation, "choose one of --json, -j and -x");
    if (separator && !*separator)
        return refuse(invocation, "-x needs a separator, as in -x,");
    return 0;
}

/* Leaves *duration as it is if the flag was not given. */
static int read_duration(Invocation *invocation, const char *flag, uint64_t *duration)
{
    const char *typed = invocation_flag(invocation, flag);
    if (!typed)
        return 0;

    const char *text = is_bare_number(typed) ? arena_printf(&invocation->line.arena, "%sms", typed) : typed;
    if (!text)
        return -ENOMEM;
    if (duration_parse(text, duration) < 0)
        return error_set(invocation->error, -EINVAL,
                         "--%s: expected milliseconds, or a time such as 2s, not '%s'", flag, typed);
    return 0;
}

static bool prints_intervals(const Request *request, const Invocation *invocation, bool has_command)
{
    if (request->count != UINT64_MAX || settings_given_by_flag(request->settings, "interval"))
        return true;

    /* These are the ways in which perf stat is used, and it prints one total. */
    if (has_command || has_flag(invocation, "all-cpus") || has_flag(invocation, "timeout"))
        return false;
    return !format_is_perfs(request->format);
}

static int choose_timing(Request *request, Invocation *invocation, bool has_command)
{
    int r = invocation_number(invocation, "count", 1, UINT64_MAX, &request->count);
    if (r < 0)
        return r;
    r = invocation_number(invocation, "interval-count", 1, UINT32_MAX, &request->count);
    if (r < 0)
        return r;
    r = read_duration(invocation, "delay", &request->delay);
    if (r < 0)
        return r;
    r = read_duration(invocation, "timeout", &request->timeout);
    if (r < 0)
        return r;

    if (prints_intervals(request, invocation, has_command))
        request->interval = request->settings->interval;
    return 0;
}

/* Needs the timing. */
static int choose_repeats(Request *request, const Invocation *invocation, bool has_command)
{
    int r = invocation_number(invocation, "repeat", 1, RUN_LIMIT, &request->repeat);
    if (r < 0)
        return r;
    r = invocation_number(invocation, "warmup", 0, RUN_LIMIT, &request->warmup);
    if (r < 0)
        return r;

    if (!has_command && (has_flag(invocation, "repeat") || has_flag(invocation, "warmup")))
        return refuse(invocation, "-r and --warmup need a command");
    if (request->warmup > 0 && request->repeat == 0)
        request->repeat = 1;
    if (request->repeat > 0 && (request->interval > 0 || has_flag(invocation, "per-thread")))
        return refuse(invocation, "-r and --warmup cannot be combined with -I, --count or --per-thread");
    return 0;
}

static int choose_tasks(Targets *targets, Invocation *invocation)
{
    Arena *arena = &invocation->line.arena;
    Strings ids = { 0 };

    targets->are_threads = has_flag(invocation, "tid");
    if (targets->are_threads && has_flag(invocation, "pid"))
        return refuse(invocation, "-p and -t cannot be combined");

    int r = split(arena, invocation_flag_values(invocation, targets->are_threads ? "tid" : "pid"),
                  word_length, &ids);
    if (r < 0)
        return r;
    FOR_EACH(text, ids) {
        pid_t id;

        r = pid_parse(*text, &id, invocation->error);
        if (r < 0)
            return r;
        if (targets->are_threads && thread_find_owner(id) == 0)
            return error_set(invocation->error, -ESRCH, "there is no thread %d", id);
        if (indices_add(arena, &targets->tasks, (size_t)id) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int choose_cgroups(Request *request, Invocation *invocation)
{
    Arena *arena = &invocation->line.arena;
    Strings *typed_cgroups = &request->typed_cgroups;

    if (split(arena, invocation_flag_values(invocation, "cgroup"), word_length, typed_cgroups) < 0 ||
        split(arena, invocation_flag_values(invocation, "for-each-cgroup"), word_length, typed_cgroups) < 0)
        return -ENOMEM;

    FOR_EACH(typed, *typed_cgroups) {
        const char *path;

        int r = cgroup_path_parse(arena, request->settings, *typed, &path, invocation->error);
        if (r < 0)
            return r;
        if (array_push(arena, &request->targets.cgroups, path) < 0)
            return -ENOMEM;
    }
    return 0;
}

static bool is_host(const Targets *targets)
{
    return targets->tasks.n == 0 && targets->cgroups.n == 0;
}

static int choose_targets(Request *request, Invocation *invocation, bool has_command)
{
    Targets *targets = &request->targets;
    bool all_cpus = has_flag(invocation, "all-cpus");

    int r = choose_tasks(targets, invocation);
    if (r < 0)
        return r;
    r = choose_cgroups(request, invocation);
    if (r < 0)
        return r;
    if (targets->tasks.n > 0 && (targets->cgroups.n > 0 || all_cpus))
        return refuse(invocation, "-p and -t cannot be combined with -a or -G");

    /* The command is counted if nothing else was named. It has no pid yet, so 0 keeps its place. */
    if (has_command && is_host(targets) && !all_cpus && !has_flag(invocation, "cpu")) {
        request->counts_command = true;
        targets->at_exec = true;
        if (array_push(&invocation->line.arena, &targets->tasks, 0) < 0)
            return -ENOMEM;
    }

    targets->per_thread = has_flag(invocation, "per-thread");
    if (targets->per_thread && targets->tasks.n == 0)
        return refuse(invocation, "--per-thread needs -p PID, -t TID or -- COMMAND, and not -a, -C or -G");
    if (all_cpus || !is_host(targets))
        settings_cover_all_cpus(request->settings);
    return 0;
}

/* Needs the format and the targets. */
static int choose_scopes(Request *request, const Invocation *invocation)
{
    Targets *targets = &request->targets;

    /* The settings' default, which has sockets, is meant for the host. perf has one total unless asked. */
    bool shows_host_our_way = is_host(targets) && !format_is_perfs(request->format);
    if (shows_host_our_way || settings_given_by_flag(request->settings, "scopes"))
        request->scopes = request->settings->scopes;
    else
        request->scopes = SCOPE_BIT(SCOPE_SYSTEM);

    targets->task_scopes = request->scopes & ~SCOPE_BIT(SCOPE_SYSTEM);
    if (targets->cgroups.n > 0 && targets->task_scopes != 0)
        return refuse(invocation,
                      "a cgroup's counts cannot be broken down by CPU or socket; choose CPUs with -C");
    return 0;
}

/* Appends lists of the events that perf stat counts without their being named. */
static int add_perfs_events(const Request *request, Invocation *invocation, Strings *lists)
{
    static const char usual[] =
        "context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses";
    static const char *const for_each_detail[] = {
        "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
        "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
        "L1-dcache-prefetches,L1-dcache-prefetch-misses",
    };
    Arena *arena = &invocation->line.arena;
    size_t n_details = MIN(invocation_flag_values(invocation, "detailed")->n, ELEMENTS(for_each_detail));
    bool names_nothing = request->settings->events.n == 0 && !settings_given(request->settings, "metrics");

    if (names_nothing && (format_is_perfs(request->format) || n_details > 0)) {
        const char *clock = request->targets.tasks.n > 0 ? "task-clock" : "cpu-clock";

        if (array_push(arena, lists, clock) < 0 || array_push(arena, lists, usual) < 0)
            return -ENOMEM;
    }
    for (size_t i = 0; i < n_details; i++)
        if (array_push(arena, lists, for_each_detail[i]) < 0)
            return -ENOMEM;
    return 0;
}

/* perf lets these be named as events. They come from the clock and from wait4(), and need no counter. */
static bool is_time(const Request *request, const char *event)
{
    if (text_equal(event, "duration_time"))
        return true;
    return request->counts_command && text_list_has("user_time system_time", ' ', event);
}

/* Needs the format and the targets. Leaves one event, or one group, in each item of the settings' events. */
static int choose_events(Request *request, Invocation *invocation)
{
    Settings *settings = request->settings;
    Arena *arena = &invocation->line.arena;
    Strings perfs_events = { 0 }, events = { 0 };

    if (add_perfs_events(request, invocation, &perfs_events) < 0 ||
        split(arena, &settings->events, event_length, &events) < 0 ||
        split(arena, &perfs_events, event_length, &events) < 0)
        return -ENOMEM;

    /* Events take the place of the default metrics. */
    if (events.n > 0 && !settings_given(settings, "metrics"))
        settings->metrics.n = 0;

    /* As in perf, "-e a,b -G x,y" counts a for x and b for y. */
    if (has_flag(invocation, "cgroup") && request->targets.cgroups.n == events.n)
        request->cgroup_events = events;

    settings->events = (Strings){ 0 };
    FOR_EACH(event, events)
        if (array_push(arena, is_time(request, *event) ? &request->times : &settings->events, *event) < 0)
            return -ENOMEM;
    return 0;
}

int request_parse(Request *request, Invocation *invocation, bool has_command)
{
    int r = load_settings(invocation);
    if (r < 0)
        return r;

    *request = (Request){
        .settings = invocation->settings,
        .count = UINT64_MAX,
        .pre = invocation_flag(invocation, "pre"),
        .post = invocation_flag(invocation, "post"),
        .summary = has_flag(invocation, "summary"),
        .unscaled = has_flag(invocation, "no-scale"),
    };
    request->settings->drilldown = false;
    request->settings->judges_tasks = true;

    r = choose_format(request, invocation);
    if (r < 0)
        return r;
    r = choose_timing(request, invocation, has_command);
    if (r < 0)
        return r;
    r = choose_repeats(request, invocation, has_command);
    if (r < 0)
        return r;
    r = choose_targets(request, invocation, has_command);
    if (r < 0)
        return r;
    r = choose_scopes(request, invocation);
    if (r < 0)
        return r;
    return choose_events(request, invocation);
}
