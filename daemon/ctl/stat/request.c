#include "daemon/ctl/stat/request.h"

#include <inttypes.h>

#include "core/diagnose/compare.h"

#define DIGITS "0123456789"

static int refuse(const Invocation *invocation, const char *message)
{
    return error_set(invocation->error, -EINVAL, "%s", message);
}

static int override(Invocation *invocation, const char *key, const char *flag, const char *value)
{
    CommandLine *line = &invocation->line;

    return value ? array_push(&line->arena, &line->settings.overrides, (Override){ key, flag, value }) : 0;
}

/* A bare number is milliseconds in perf's -I, and seconds in our settings. */
static int give_unit(Invocation *invocation, Override *interval)
{
    const char *number = interval->value;

    if (!*number || number[strspn(number, DIGITS ".")])
        return 0;
    if (strtod(number, NULL) < 100)
        return error_set(invocation->error, -EINVAL, "-I %s is ambiguous; write %ss or %sms", number, number,
                         number);
    interval->value = arena_printf(&invocation->line.arena, "%sms", number);
    return interval->value ? 0 : -ENOMEM;
}

static int load_settings(Invocation *invocation)
{
    const StatFlags *flags = &invocation->stat;
    const struct {
        const char *given, *flag, *scope;
    } scopes[] = { { flags->per_cpu, "no-aggr", "cpu" },
                   { flags->per_socket, "per-socket", "socket" },
                   { flags->per_die, "per-die", "die" },
                   { flags->per_core, "per-core", "core" },
                   { flags->per_node, "per-node", "node" } };
    SettingsSource *source = &invocation->line.settings;

    int r = override(invocation, "interval", "interval-print", flags->interval)
                ?: override(invocation, "cpus", "cpu", invocation->cpu);
    for (size_t i = 0; r == 0 && i < ELEMENTS(scopes); i++)
        r = override(invocation, "scopes", scopes[i].flag, scopes[i].given ? scopes[i].scope : NULL);
    FOR_EACH(events, flags->events)
        r = r ?: override(invocation, "events", "event", *events);
    FOR_EACH(given, source->overrides)
        r = r ?: text_equal(given->key, "interval") ? give_unit(invocation, given) : 0;

    source->only_definitions = !source->file;
    return r ?: settings_load(&invocation->settings, source, invocation->error);
}

/* At the commas, but not at those between braces or, in an event, between slashes. */
static int split(Arena *arena, const Strings *lists, bool are_events, Strings *items)
{
    FOR_EACH(list, *lists) {
        bool in_braces = false, in_slashes = false;

        for (const char *start = *list, *at = start;; at++) {
            in_braces = are_events && (*at == '{' || (in_braces && *at != '}'));
            in_slashes ^= are_events && *at == '/';
            if (*at && (*at != ',' || in_braces || in_slashes))
                continue;

            char *item = arena_strndup(arena, start, (size_t)(at - start));
            if (!item || array_push(arena, items, text_trim(item)) < 0)
                return -ENOMEM;
            if (!*at)
                break;
            start = at + 1;
        }
    }
    return 0;
}

static int choose_tasks(Request *request, Invocation *invocation)
{
    Arena *arena = &invocation->line.arena;
    Targets *targets = &request->targets;
    Strings ids = { 0 };

    targets->are_threads = invocation->stat.tids.n > 0;
    if (targets->are_threads && invocation->pids.n > 0)
        return refuse(invocation, "-p and -t cannot be combined");
    int r = split(arena, targets->are_threads ? &invocation->stat.tids : &invocation->pids, false, &ids);
    FOR_EACH(text, ids) {
        pid_t id = 0;

        r = r ?: pid_parse(*text, &id, invocation->error) ?: indices_add(arena, &targets->tasks, (size_t)id);
        if (r == 0 && targets->are_threads && thread_find_owner(id) == 0)
            return error_set(invocation->error, -ESRCH, "there is no thread %d", id);
    }
    return r;
}

static int choose_cgroups(Request *request, Invocation *invocation)
{
    Arena *arena = &invocation->line.arena;

    int r = split(arena, &invocation->cgroup_list, false, &request->typed_cgroups)
                ?: split(arena, &invocation->stat.each_cgroup, false, &request->typed_cgroups);
    FOR_EACH(typed, request->typed_cgroups) {
        const char *path = NULL;

        r = r ?: cgroup_path_parse(arena, request->settings, *typed, &path, invocation->error)
                ?: array_push(arena, &request->targets.cgroups, path);
    }
    return r;
}

static int choose_targets(Request *request, Invocation *invocation, bool has_command)
{
    Settings *settings = request->settings;
    Targets *targets = &request->targets;

    int r = choose_tasks(request, invocation) ?: choose_cgroups(request, invocation);
    if (r < 0)
        return r;
    if (targets->tasks.n > 0 && (targets->cgroups.n > 0 || invocation->stat.all_cpus))
        return refuse(invocation, "-p and -t cannot be combined with -a or -G");

    request->counts_command = targets->at_exec = has_command && targets->tasks.n + targets->cgroups.n == 0 &&
                                                 !invocation->stat.all_cpus && !invocation->cpu;
    if (request->counts_command && array_push(&invocation->line.arena, &targets->tasks, 0) < 0)
        return -ENOMEM;
    targets->per_thread = invocation->per_thread;
    if (targets->per_thread && targets->tasks.n == 0)
        return refuse(invocation, "--per-thread needs -p PID, -t TID or -- COMMAND, and not -a, -C or -G");

    bool is_host = targets->tasks.n + targets->cgroups.n == 0;
    if (!is_host || invocation->stat.all_cpus)
        settings_cover_all_cpus(settings);
    if (settings_given_by_flag(settings, "scopes") || (is_host && !format_is_perfs(request->format)))
        request->scopes = settings->scopes;
    targets->task_scopes = request->scopes & ~SCOPE_BIT(SCOPE_SYSTEM);
    if (targets->cgroups.n > 0 && targets->task_scopes)
        return refuse(invocation,
                      "a cgroup's counts cannot be broken down by CPU or socket; choose CPUs with -C");
    return 0;
}

/* perf's usual events, and those that each -d adds. */
static int add_perfs_events(Request *request, Invocation *invocation, bool with_usual, Strings *lists)
{
    static const char *const levels[] = {
        "context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses",
        "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
        "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
        "L1-dcache-prefetches,L1-dcache-prefetch-misses",
    };
    Arena *arena = &invocation->line.arena;

    int r =
        with_usual ? array_push(arena, lists, request->targets.tasks.n > 0 ? "task-clock" : "cpu-clock") : 0;
    for (size_t i = !with_usual; i <= invocation->stat.details.n && i < ELEMENTS(levels); i++)
        r = r ?: array_push(arena, lists, levels[i]);
    return r;
}

static int choose_events(Request *request, Invocation *invocation)
{
    Settings *settings = request->settings;
    Arena *arena = &invocation->line.arena;
    Strings lists = { 0 }, items = { 0 };
    bool has_metrics = settings_given(settings, "metrics");
    bool wants_usual = settings->events.n == 0 && !has_metrics &&
                       (format_is_perfs(request->format) || invocation->stat.details.n > 0);

    int r = split(arena, &settings->events, true, &items) ?: add_perfs_events(request, invocation, wants_usual, &lists)
                ?: split(arena, &lists, true, &items);
    if (items.n > 0 && !has_metrics)
        settings->metrics.n = 0;
    if (invocation->cgroup_list.n > 0 && request->targets.cgroups.n == items.n)
        request->cgroup_events = items;

    settings->events = (Strings){ 0 };
    FOR_EACH(item, items) {
        bool is_time = text_equal(*item, "duration_time") ||
                       (request->counts_command && text_list_has("user_time system_time", ' ', *item));

        r = r ?: array_push(arena, is_time ? &request->times : &settings->events, *item);
    }
    return r;
}

static int read_number(const Invocation *invocation, const char *flag, const char *text, uint64_t least,
                       uint64_t most, uint64_t *out)
{
    if (!text || (text_to_u64(text, out) == 0 && *out >= least && *out <= most))
        return 0;
    return error_set(invocation->error, -EINVAL,
                     "%s: expected a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", flag, least,
                     most, text);
}

static int read_milliseconds(Invocation *invocation, const char *flag, const char *text, uint64_t *out)
{
    if (!text)
        return 0;
    const char *with_unit =
        arena_printf(&invocation->line.arena, text[strspn(text, DIGITS ".")] ? "%s" : "%sms", text);
    if (with_unit && duration_parse(with_unit, out) < 0)
        return error_set(invocation->error, -EINVAL,
                         "%s: expected milliseconds, or a time such as 2s, not '%s'", flag, text);
    return with_unit ? 0 : -ENOMEM;
}

static int choose_timing(Request *request, Invocation *invocation, bool has_command)
{
    const StatFlags *flags = &invocation->stat;

    int r = invocation_count(invocation, &request->count)
                ?: read_number(invocation, "--interval-count", flags->interval_count, 1, UINT32_MAX, &request->count)
                ?: read_number(invocation, "--repeat", flags->repeat, 1, RUN_LIMIT, &request->repeat)
                ?: read_number(invocation, "--warmup", flags->warmup, 0, RUN_LIMIT, &request->warmup)
                ?: read_milliseconds(invocation, "--delay", flags->delay, &request->delay)
                ?: read_milliseconds(invocation, "--timeout", flags->timeout, &request->timeout);
    if (r < 0)
        return r;

    bool is_like_perf = has_command || flags->all_cpus || flags->timeout || format_is_perfs(request->format);
    if (!is_like_perf || request->count != UINT64_MAX ||
        settings_given_by_flag(request->settings, "interval"))
        request->interval = request->settings->interval;
    if ((flags->repeat || flags->warmup) && !has_command)
        return refuse(invocation, "-r and --warmup need a command");
    if (request->warmup > 0)
        request->repeat = MAX(request->repeat, (uint64_t)1);
    if (request->repeat > 0 && (request->interval > 0 || invocation->per_thread))
        return refuse(invocation, "-r and --warmup cannot be combined with -I, --count or --per-thread");
    return 0;
}

static int choose_format(Request *request, const Invocation *invocation)
{
    const StatFlags *flags = &invocation->stat;

    if (!!invocation->json + !!flags->separator + !!flags->perf_json > 1)
        return refuse(invocation, "choose one of --json, -j and -x");
    if (flags->separator && !*flags->separator)
        return refuse(invocation, "-x needs a separator, as in -x,");
    request->separator = text_equal(flags->separator, "\\t") ? "\t" : flags->separator;
    if (flags->separator || flags->perf_json)
        request->format = flags->separator ? FORMAT_PERF_CSV : FORMAT_PERF_JSON;
    else
        request->format = invocation->json ? FORMAT_JSON : FORMAT_PEOPLE;
    return 0;
}

int request_parse(Request *request, Invocation *invocation, bool has_command)
{
    int r = load_settings(invocation);
    if (r < 0)
        return r;

    *request = (Request){
        .settings = invocation->settings,
        .scopes = SCOPE_BIT(SCOPE_SYSTEM),
        .count = UINT64_MAX,
        .pre = invocation->stat.pre,
        .post = invocation->stat.post,
        .summary = invocation->summary,
        .unscaled = invocation->no_scale,
    };
    request->settings->drilldown = false;
    request->settings->judges_tasks = true;
    return choose_format(request, invocation) ?: choose_timing(request, invocation, has_command)
        ?: choose_targets(request, invocation, has_command) ?: choose_events(request, invocation);
}
