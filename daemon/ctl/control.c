/* perfstatctl reload, reset, pause, resume, watch and unwatch. */
#include <libgen.h>
#include <signal.h>
#include <stdio.h>

#include "core/base/duration.h"
#include "core/base/text.h"
#include "daemon/ctl/child.h"
#include "daemon/ctl/client.h"

#define DEFAULT_PAUSE (10 * MINUTE)

static int call_once(const Invocation *invocation, const char *method)
{
    CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;

    int r = client_connect(&bus, invocation);
    return r < 0 ? r : client_call(bus, method, NULL, invocation->error, "");
}

/* Becomes "perfstatd --check", which alone has the libraries to judge certificates and keys. */
static int check_settings(const SettingsSource *source, Error *error)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    char self[PATH_MAX] = "";

    if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
        return error_set(error, -EIO, "cannot find perfstatd, to check the settings: %m");
    char **words = arena_new(&arena, char *, source->overrides.n + 4);
    size_t n = 0;
    if (!words)
        return -ENOMEM;

    words[n++] = arena_printf(&arena, "%s/perfstatd", dirname(self));
    words[n++] = "--check";
    if (source->file)
        words[n++] = arena_printf(&arena, "--config=%s", source->file);
    FOR_EACH(override, source->overrides)
        words[n++] = arena_printf(&arena, "--%s=%s", override->flag, override->value);
    for (size_t i = 0; i < n; i++)
        if (!words[i])
            return -ENOMEM;
    execv(words[0], words);
    return error_set(error, -EIO, "cannot run %s, to check the settings: %m", words[0]);
}

static int command_reload(Invocation *invocation)
{
    uint64_t pid;

    int r = call_once(invocation, "Reload");
    if (r != -ENOTCONN || text_to_u64(getenv("MAINPID") ?: "", &pid) < 0 || pid == 0 || pid > INT_MAX)
        return r;

    /* This is the unit's ExecReload= on a host without a bus. A signal has no answer, so we find our own. */
    if (kill((pid_t)pid, SIGHUP) < 0)
        return error_set(invocation->error, -EIO, "cannot signal the daemon: %m");
    return check_settings(&invocation->line.settings, invocation->error);
}

const Command reload_command = {
    .name = "reload",
    .summary = "Make the daemon read its settings again",
    .settings = SETTINGS_ACCEPTED,
    .run = command_reload,
};

static int command_reset(Invocation *invocation)
{
    return call_once(invocation, "Reset");
}

const Command reset_command = {
    .name = "reset",
    .summary = "Set the daemon's totals to zero",
    .run = command_reset,
};

static int command_resume(Invocation *invocation)
{
    return call_once(invocation, "Resume");
}

const Command resume_command = {
    .name = "resume",
    .summary = "End all pauses",
    .run = command_resume,
};

/*
 * Runs the command and returns its exit status. The lease ends with our connection, so it cannot outlast us.
 */
static int run_paused(char **command, sd_bus **bus, uint64_t limit, Error *error)
{
    CLEANUP(child_done) Child child = NO_CHILD;

    int r = child_prepare(&child, command, error);
    if (r < 0)
        return r;
    if (child_start(&child) && !child_wait(&child, limit > 0 ? monotonic_now() + limit : UINT64_MAX)) {
        *bus = sd_bus_flush_close_unref(*bus);
        child_wait(&child, UINT64_MAX);
    }
    return child.status;
}

static int command_pause(Invocation *invocation)
{
    CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    char **command = invocation_command(invocation);
    const char *typed = invocation_flag(invocation, "for");
    uint64_t length = command ? 0 : DEFAULT_PAUSE;
    char reason[128];

    if (typed && (duration_parse(typed, &length) < 0 || length < MILLISECOND))
        return error_set(invocation->error, -EINVAL,
                         "--for: expected a duration such as 30s or 10m, not '%s'", typed);
    snprintf(reason, sizeof(reason), "for %s", command ? command[0] : duration_text(length).text);
    text_repair_utf8(reason);

    int r = client_connect(&bus, invocation);
    if (r == 0)
        r = client_call(bus, "Pause", NULL, invocation->error, "st", reason,
                        command ? 0 : length / MICROSECOND);
    if (r < 0)
        return r;
    if (command)
        return run_paused(command, &bus, length, invocation->error);
    if (!invocation->json)
        printf("Paused %s; 'perfstatctl resume' ends that sooner.\n", reason);
    return 0;
}

static const Flag pause_flags[] = {
    { "for", 0, "TIME", .help = "end the pause after TIME (10m, or when the command ends)" },
    { 0 },
};

const Command pause_command = {
    .name = "pause",
    .usage = "[--for TIME] [-- COMMAND...]",
    .summary = "Free the counters while a command runs, or for a time",
    .flags = pause_flags,
    .runs_command = true,
    .run = command_pause,
};

static int command_watch(Invocation *invocation)
{
    CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    CLEANUP(settings_freep) Settings *flags = NULL;
    pid_t pid;

    int r = pid_parse(invocation->arguments[0], &pid, invocation->error);
    if (r >= 0)
        r = client_load_flags(&flags, invocation);
    if (r >= 0)
        r = client_connect(&bus, invocation);
    if (r < 0)
        return r;
    return client_watch(bus, pid, settings_given(flags, "metrics") ? &flags->metrics : &(Strings){ 0 },
                        invocation->error);
}

static const Flag watch_flags[] = {
    { "metrics", 'M', "NAMES", "count these, instead of the daemon's metrics and events",
      .setting = "metrics" },
    { 0 },
};

const Command watch_command = {
    .name = "watch",
    .usage = "PID [-M NAMES]",
    .summary = "Make the daemon count a process and its threads",
    .flags = watch_flags,
    .least_arguments = 1,
    .most_arguments = 1,
    .run = command_watch,
};

static int command_unwatch(Invocation *invocation)
{
    CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    pid_t pid;

    int r = pid_parse(invocation->arguments[0], &pid, invocation->error);
    if (r >= 0)
        r = client_connect(&bus, invocation);
    return r < 0 ? r : client_call(bus, "Unwatch", NULL, invocation->error, "i", pid);
}

const Command unwatch_command = {
    .name = "unwatch",
    .usage = "PID",
    .summary = "Stop counting a process",
    .least_arguments = 1,
    .most_arguments = 1,
    .run = command_unwatch,
};
