#include "core/source/source.h"

#include "core/base/duration.h"
#include "core/base/text.h"
#include "core/meter/state.h"

void source_set_note(Source *source, const char *note, bool lacking)
{
    if (*note && !text_equal(note, source->note.message))
        source_log(source, lacking ? LOG_WARNING : LOG_INFO, "%s", note);
    error_format(&source->note, "%s", note);
    source->lacking = lacking;
}

static uint64_t sources_now(const Sources *sources)
{
    return sources->kernel ? sources->kernel->now(sources->kernel) : monotonic_now();
}

static int follower_start(Source *follower, const SourceSetup *setup)
{
    Sources *sources = CONTAINER_OF(follower, Sources, follower);

    if (setup->plan)
        registry_leave_out_cpus(sources->registry, &setup->plan->layout.left_out);
    int r = registry_select(sources->registry, setup->cgroups, setup->measures_waiting, sources_now(sources));
    sources->registry_wakeup = registry_wakeup(sources->registry);
    follower->wakeups = &sources->registry_wakeup;
    follower->n_wakeups = sources->registry_wakeup >= 0 ? 1 : 0;

    /* Of other failures, the sources that need cgroups tell. */
    return is_shortage(r) ? r : 0;
}

static void follower_read(Source *follower)
{
    Sources *sources = CONTAINER_OF(follower, Sources, follower);

    registry_update(sources->registry, sources_now(sources));
}

/* A pause has no samples to sweep after, but cgroups still come and go. */
static void sweep_if_paused(Sources *sources)
{
    if (sources->is_paused)
        registry_sweep(sources->registry, sources_now(sources));
}

static void follower_attend(Source *follower, int fd)
{
    follower_read(follower);
    sweep_if_paused(CONTAINER_OF(follower, Sources, follower));
}

static int sources_prepare(Sources *sources)
{
    static const SourceKind follower_kind = {
        .topic = "cgroups",
        .start = follower_start,
        .read = follower_read,
        .attend = follower_attend,
    };

    sources->registry = registry_new();
    if (!sources->registry)
        return -ENOMEM;
    sources->meter = meter_new(sources->registry);
    if (!sources->meter) {
        registry_free(STEAL(sources->registry));
        return -ENOMEM;
    }

    sources->follower = (Source){ .kind = &follower_kind };
    sources->items[sources->n++] = &sources->follower;
    return 0;
}

static void source_free(Source *source)
{
    if (source->kind->free)
        source->kind->free(source);
}

int sources_add(Sources *sources, Source *source)
{
    assert(sources->n < ELEMENTS(sources->items));
    if (!source)
        return -ENOMEM;
    if (sources->n == 0 && sources_prepare(sources) < 0) {
        source_free(source);
        return -ENOMEM;
    }

    sources->items[sources->n++] = source;
    source->registry = sources->registry;
    source->meter = sources->meter;
    if (source->kind->added)
        source->kind->added(source);
    return meter_add_columns(sources->meter, source->kind->columns, &source->is_off);
}

void sources_done(Sources *sources)
{
    while (sources->n > 0)
        source_free(sources->items[--sources->n]);
    meter_free(STEAL(sources->meter));
    registry_free(STEAL(sources->registry));
    sources->is_paused = false;
}

int sources_start(Sources *sources, const SourceSetup *setup)
{
    int shortage = 0;

    for (size_t i = 0; i < sources->n; i++)
        if (sources->items[i]->kind->before_start)
            sources->items[i]->kind->before_start(sources->items[i]);

    sources->is_paused = setup->paused;
    for (size_t i = 0; i < sources->n; i++) {
        Source *source = sources->items[i];

        int r = source->kind->start ? source->kind->start(source, setup) : 0;
        if (r < 0)
            shortage = r;
    }
    meter_start(sources->meter, &setup->options, sources_now(sources));
    return shortage;
}

void sources_read(Sources *sources)
{
    for (size_t i = 0; i < sources->n; i++)
        if (!sources->items[i]->is_off)
            sources->items[i]->kind->read(sources->items[i]);

    uint64_t now = sources_now(sources);
    meter_sample(sources->meter, now);
    registry_sweep(sources->registry, now);
}

void sources_reset(Sources *sources)
{
    for (size_t i = 0; i < sources->n; i++)
        if (sources->items[i]->kind->reset)
            sources->items[i]->kind->reset(sources->items[i]);
    meter_reset(sources->meter, sources_now(sources));
}

int sources_report(Sources *sources, Frame *frame)
{
    sweep_if_paused(sources);

    int r = meter_report(sources->meter, sources->is_paused, frame);
    if (r < 0)
        return r;
    for (size_t i = 0; i < sources->n; i++) {
        Source *source = sources->items[i];

        r = source->kind->report ? source->kind->report(source, frame) : 0;
        if (r == 0 && source->note.message[0])
            r = strings_add(&frame->arena, &frame->health.notes, source->note.message);
        if (r == 0 && source->note.message[0] && source->lacking)
            r = strings_add(&frame->arena, &frame->health.faults, source->note.message);
        if (r < 0)
            return r;
    }
    return 0;
}

int sources_save(Sources *sources, uint64_t sequence, Buffer *state)
{
    state_begin(state, sequence);
    for (size_t i = 0; i < sources->n; i++) {
        Source *source = sources->items[i];
        if (!source->kind->save)
            continue;

        size_t start = state_begin_section(state, source->kind->name);
        source->kind->save(source, state);
        state_end_section(state, start);
    }
    if (sources->meter) {
        size_t start = state_begin_section(state, METER_SECTION);
        meter_save(sources->meter, state);
        state_end_section(state, start);
    }
    return state_finish(state);
}

static int blame_section(Error *error, const char *name)
{
    return error_set(error, -EBADMSG, "some of the saved totals of %s cannot be used", name);
}

int sources_restore(Sources *sources, const Buffer *state, Error *error)
{
    WordReader section;
    int result = 0;

    /* The meter comes first: a source may add to its columns from a section of an older version. */
    if (sources->meter && state_find_section(state, METER_SECTION, &section)) {
        int r = meter_restore(sources->meter, &section);
        if (is_shortage(r))
            return r;
        if (r < 0)
            result = blame_section(error, METER_SECTION);
    }

    for (size_t i = 0; i < sources->n; i++) {
        Source *source = sources->items[i];

        if (!source->kind->restore || !state_find_section(state, source->kind->name, &section))
            continue;
        int r = source->kind->restore(source, &section);
        if (is_shortage(r))
            return r;
        if (r < 0)
            result = blame_section(error, source->kind->name);
    }
    return result;
}
