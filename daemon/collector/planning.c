#include "daemon/collector/planning.h"

#include "core/base/hash.h"
#include "daemon/common/debug_kernel.h"
#include "exporter/series.h"

int planning_add_watch(Planning *planning, pid_t pid, const Strings *metrics)
{
    WatchPlanning watch = { .pid = pid };

    FOR_EACH(name, *metrics)
        if (strings_add(&planning->arena, &watch.metrics, *name) < 0)
            return -ENOMEM;
    return array_push(&planning->arena, &planning->watches, watch);
}

/* Keeps a plan only if it can be served. */
static int check(const Settings *settings, Plan **plan, Error *error)
{
    int r = series_check(*plan, settings->scopes, settings->cgroups.limit, error);

    if (r < 0)
        plan_unref(STEAL(*plan));
    return r;
}

static int plan_host(Planning *planning, Machine *machine, const Settings *settings)
{
    prober_expect_rivals(machine->prober, planning->n_rivals);

    int r = machine_plan_host(machine, settings, &planning->plan, &planning->error);
    return r < 0 ? r : check(settings, &planning->plan, &planning->error);
}

static void plan_watches(Planning *planning, Machine *machine, const Settings *settings)
{
    FOR_EACH(watch, planning->watches) {
        Error error = { "" };

        watch->result = machine_plan_task(machine, settings, &watch->metrics, &watch->plan, &error);
        if (watch->result >= 0)
            watch->result = check(settings, &watch->plan, &error);
        if (watch->result < 0)
            watch->failure =
                arena_strdup(&planning->arena, error_message(&error, watch->result)) ?: "memory ran out";
    }
}

/* A file is empty for a while when a tool writes it with `>`, and that is no wish for the defaults. */
static int check_automatic(Planning *planning)
{
    Settings *settings = planning->new_settings;

    if (planning->settings->main_file_has_content && !settings->main_file_has_content)
        return error_set(&planning->error, -EINVAL,
                         "%s is empty or missing, and to go by the defaults takes a reload that you ask for",
                         planning->settings->files_with_content.items[0]);

    /* Or the loss of the file that has this key would keep us from seeing its return. */
    if (!settings_given(settings, "auto_reload"))
        settings->auto_reload = planning->settings->auto_reload;
    return 0;
}

static int read_settings(Planning *planning)
{
    int r = settings_fingerprint(planning->source, &planning->fingerprint);
    if (r == 0)
        r = settings_load(&planning->new_settings, planning->source, &planning->error);
    if (r == 0 && planning->is_automatic)
        r = check_automatic(planning);
    if (r < 0)
        return r;

    CLEANUP(freep) char *text = settings_print(planning->new_settings);
    if (!text)
        return -ENOMEM;
    planning->settings_hash = hash_bytes(text, strlen(text));
    return 0;
}

/* A reload is how an operator says that the catalog or the machine has changed, so both are read anew. */
static int reload(Planning *planning)
{
    Machine *machine = &planning->new_machine;

    int r = read_settings(planning);
    if (r < 0)
        return r;
    const Settings *settings = planning->new_settings;

    r = renewal_read(&planning->renewal, settings, &planning->error);
    planning->secrets_are_refused = r < 0;
    if (r >= 0)
        r = machine_read(machine, debug_kernel(), settings, &planning->error);
    if (r >= 0 && planning->machine->prober)
        r = prober_inherit(machine->prober, planning->machine->prober);
    if (r >= 0)
        r = plan_host(planning, machine, settings);
    if (r >= 0)
        plan_watches(planning, machine, settings);
    return r;
}

static int plan_again(Planning *planning)
{
    const StarvedGroup *starved = &planning->starved;
    Machine *machine = planning->machine;

    prober_expect_rivals(machine->prober, planning->n_rivals);
    if (starved->n > 0 && !prober_learn(machine->prober, &starved->site, starved->codes, starved->n))
        return 0;

    int r = machine_refresh(machine, planning->settings, &planning->error);
    if (r >= 0)
        r = plan_host(planning, machine, planning->settings);
    if (r >= 0)
        plan_watches(planning, machine, planning->settings);
    return r;
}

static int look_at_files(Planning *planning)
{
    const Settings *settings = planning->settings;

    int r = settings_main_file_is_back(settings);
    if (r < 0)
        return r;
    planning->follows_settings = settings->auto_reload || r > 0;

    r = planning->follows_settings ? settings_fingerprint(planning->source, &planning->fingerprint) : 0;
    return r < 0 ? r : renewal_look(&planning->renewal, settings, &planning->error);
}

void planning_run(Planning *planning)
{
    if (planning->kind == PLANNING_RELOAD)
        planning->result = reload(planning);
    else if (planning->kind == PLANNING_AGAIN)
        planning->result = plan_again(planning);
    else if (planning->kind == PLANNING_LOOK_AT_FILES)
        planning->result = look_at_files(planning);
    else
        plan_watches(planning, planning->machine, planning->settings);
}

void planning_done(Planning *planning)
{
    FOR_EACH(watch, planning->watches)
        plan_unref(watch->plan);
    plan_unref(planning->plan);
    settings_free(planning->new_settings);
    machine_done(&planning->new_machine);
    secrets_done(&planning->renewal.secrets);
    arena_done(&planning->arena);
    *planning = (Planning){ .renewal.secrets = NO_SECRETS };
}
