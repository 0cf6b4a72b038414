#include <malloc.h>
#include <stdio.h>

#include "config/flags.h"
#include "core/source/cpus/bpf_reader.h"
#include "daemon/collector/manager.h"
#include "daemon/collector/privileges.h"
#include "daemon/common/debug_kernel.h"
#include "daemon/common/log.h"
#include "daemon/common/plan_log.h"

static const Flag own_flags[] = {
    { "print-config", .help = "print the merged settings, and exit" },
    { "check", .help = "check the settings, and exit" },
    { "strict", .help = "with --check, also fail on whatever is unavailable here" },
    { "host", 0, "FILE", .help = "with --check, check for the host that 'perfstatctl capture' has saved" },
    { "save-tracepoints", .help = "as root, save their ids for the unprivileged daemon, and exit" },
    { 0 },
};

static const Flag *const flags[] = { settings_flags, own_flags, common_flags, NULL };

static int print_help(void)
{
    puts("Usage: perfstatd [FLAG]...\n"
         "Count CPU events, evaluate perf's metrics, and serve them to Prometheus.");
    flags_print_help(flags);
    return 0;
}

static int print_config(const SettingsSource *source, Error *error)
{
    CLEANUP(settings_freep) Settings *settings = NULL;

    int r = settings_load(&settings, source, error);
    if (r < 0)
        return r;
    CLEANUP(freep) char *text = settings_print(settings);
    if (!text)
        return -ENOMEM;
    return puts(text) < 0 || fflush(stdout) != 0 ? negative_errno() : 0;
}

/* Another host's certificates and passwords are not here to be checked. */
static int check(const SettingsSource *source, const char *host, bool strict, Error *error)
{
    CLEANUP(settings_freep) Settings *settings = NULL;
    CLEANUP(machine_done) Machine machine = { 0 };
    CLEANUP(plan_unrefp) Plan *plan = NULL;

    int r = settings_load(&settings, source, error);
    if (r >= 0 && !host)
        r = web_check_settings(settings, error);
    if (r >= 0)
        r = machine_read_capture(&machine, host, debug_kernel(), settings, error);
    if (r >= 0)
        r = machine_plan_host(&machine, settings, &plan, error);
    if (r >= 0)
        r = series_check(plan, settings->scopes, settings->cgroups.limit, error);
    if (r < 0)
        return r;

    size_t missing = plan_log(plan);
    if (strict && missing > 0)
        return error_set(error, -ENODEV, "%zu of the metrics and events %s unavailable here", missing,
                         missing == 1 ? "is" : "are");
    Error refusal;
    if (!host && plan->reader.requires_bpf && bpf_reader_try(&refusal) < 0) {
        if (strict)
            return error_set(error, -ENODEV, READER_FAULT "%s", refusal.message);
        log_warning(READER_FAULT "%s", refusal.message);
    }
    puts("The settings are valid.");
    return 0;
}

static int serve(const SettingsSource *source, Error *error)
{
    CLEANUP(manager_freep) Manager *manager = NULL;

    log_as_daemon();
    mallopt(M_ARENA_MAX, 1); /* a heap for each thread would never be given back */
    int r = manager_new(&manager, source, error);
    if (r < 0)
        return r;

    r = manager_run(manager);
    if (!manager_stop(manager))
        _exit(log_exit_status(r, error));
    return r;
}

static int run(char **argv, Error *error)
{
    CLEANUP(command_line_done) CommandLine line = { 0 };

    int r = command_line_parse(&line, argv + 1, flags, SYNTAX_WORDS, error);
    if (r >= 0)
        r = log_set_level(command_line_flag(&line, "log-level"), error);
    if (r < 0)
        return r;
    if (line.words.n > 0 || (line.command && *line.command))
        return error_set(error, -EINVAL, "unexpected argument '%s'; see --help",
                         line.words.n ? line.words.items[0] : *line.command);

    const char *host = command_line_flag(&line, "host");
    bool checking = command_line_flag(&line, "check"), strict = command_line_flag(&line, "strict");
    if ((strict || host) && !checking)
        return error_set(error, -EINVAL, "--%s goes with --check", strict ? "strict" : "host");

    if (command_line_flag(&line, "help"))
        return print_help();
    if (command_line_flag(&line, "version"))
        return puts("perfstatd " PERFSTATD_VERSION) < 0 ? negative_errno() : 0;
    if (command_line_flag(&line, "save-tracepoints"))
        return privileges_save_tracepoints(error);
    if (command_line_flag(&line, "print-config"))
        return print_config(&line.settings, error);
    return checking ? check(&line.settings, host, strict, error) : serve(&line.settings, error);
}

int main(int argc, char **argv)
{
    Error error = { "" };
    return log_exit_status(run(argv, &error), &error);
}
