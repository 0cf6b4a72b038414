#include "core/source/cpus/alarm.h"

#include "core/kernel/work_alarm.h"

typedef struct AlarmSource {
    Source source;
    Engine *engine;
    WorkAlarm *alarm; /* NULL while it is not needed, or cannot be had */
    int descriptor;
    bool is_impossible; /* on this host, so it is not tried again */
} AlarmSource;

static int set_alarm(AlarmSource *own)
{
    Error why = { "" };

    int r = work_alarm_new(&own->alarm, &why);
    if (r < 0) {
        own->is_impossible = !is_shortage(r);
        source_log(&own->source, LOG_INFO, "work on a quiet CPU is noticed from /proc/stat, because %s",
                   error_message(&why, r));
        return is_shortage(r) ? r : 0;
    }
    own->descriptor = work_alarm_descriptor(own->alarm);
    return 0;
}

static int source_start(Source *source, const SourceSetup *setup)
{
    AlarmSource *own = (AlarmSource *)source;
    bool is_needed = !setup->paused && setup->plan->reader.may_use_bpf && engine_needs_activity(own->engine);
    int r = 0;

    if (!is_needed)
        work_alarm_free(STEAL(own->alarm));
    else if (!own->alarm && !own->is_impossible)
        r = set_alarm(own);

    engine_follow_signals(own->engine, own->alarm ? work_alarm_signals(own->alarm) : NULL);
    source->wakeups = &own->descriptor;
    source->n_wakeups = own->alarm ? 1 : 0;
    return r;
}

/* The engine looks at the signals by itself at each change of turn. */
static void source_read(Source *source)
{
}

static void source_attend(Source *source, int fd)
{
    AlarmSource *own = (AlarmSource *)source;

    work_alarm_silence(own->alarm);
    engine_take_signals(own->engine);
}

static void source_free(Source *source)
{
    work_alarm_free(((AlarmSource *)source)->alarm);
    free(source);
}

Source *alarm_source_new(Engine *engine)
{
    static const SourceKind kind = {
        .topic = "turns",
        .start = source_start,
        .read = source_read,
        .free = source_free,
        .attend = source_attend,
        .moves_ticks = true,
    };
    AlarmSource *own = calloc(1, sizeof(*own));

    if (own)
        *own = (AlarmSource){ .source.kind = &kind, .engine = engine };
    return (Source *)own;
}
