/* The frames that the manager gives to the bus, and makes into pages for the web process. */
#include "daemon/collector/manager.h"
#include "exporter/exposition.h"
#include "exporter/page/status_page.h"
#include "exporter/prometheus.h"

static int add_fault(Frame *frame, const char *text)
{
    return *text ? strings_add(&frame->arena, &frame->health.notes, text)
                       ?: strings_add(&frame->arena, &frame->health.faults, text)
                 : 0;
}

static int report_health(Manager *manager, Frame *frame)
{
    Health *health = &frame->health;

    health->version = PERFSTATD_VERSION;
    health->state = manager_state(manager);
    health->last_error = arena_strdup(&frame->arena, manager->last_error.message);
    health->settings_hash = arena_strdup(&frame->arena, manager->settings_hash);
    health->pause_reason = arena_strdup(&frame->arena, manager->pause_reason);
    health->pause_ends_at = manager->pause_ends_at;
    health->reload_failed = manager->reload_failed;
    health->missed_samples = manager->cadence.missed;
    health->sampling_time = manager->sample_time;
    health->errors[CAUSE_RELOAD] = manager->reload_errors;
    health->errors[CAUSE_PLAN] = manager->plan_errors;
    health->save_errors = store_count_failures(manager->store);
    if (!health->last_error || !health->pause_reason || !health->settings_hash ||
        strings_add_all(&frame->arena, &health->settings_files, &manager->settings->files) < 0 ||
        strings_add_all(&frame->arena, &health->listen, &manager->settings->listen) < 0 ||
        add_fault(frame, store_fault(manager->store)) < 0)
        return -ENOMEM;

    const Secrets *secrets = web_secrets(manager->web);
    return add_fault(frame, manager->renewal_fault.message)
               ?: add_fault(frame, secrets_are_out_of_date(secrets) ? secrets_describe_expiry(secrets).message : "")
               ?: web_report(manager->web, health, frame->request.process_usage);
}

static int make_frame(Manager *manager, const FrameRequest *request, Frame **out)
{
    CLEANUP(frame_unrefp) Frame *frame = frame_new(request);

    int r = frame ? sources_report(&manager->sources, frame) : -ENOMEM;
    if (r >= 0)
        r = report_health(manager, frame);
    if (r < 0)
        return r;
    *out = STEAL(frame);
    return 0;
}

/* Such a frame stays true until the next sample, unlike one of cgroups or tasks, which come and go. */
static bool asks_only_for_places(const FrameRequest *request)
{
    return request->scopes != 0 && !request->cgroups && !request->processes && !request->ibs &&
           !request->delays && !request->totals && !request->readings && !request->process_usage &&
           request->task_kind == SUBJECT_PLACE;
}

/* A client that goes through the CPUs one by one would otherwise have all of them evaluated each time. */
int manager_get_frame(void *context, const FrameRequest *request, Frame **out)
{
    Manager *manager = context;
    const Frame *kept = manager->kept_frame;

    if (!asks_only_for_places(request))
        return make_frame(manager, request, out);
    if (!kept || kept->request.length != request->length || kept->request.scopes != request->scopes) {
        frame_unref(STEAL(manager->kept_frame));

        int r = make_frame(manager, request, &manager->kept_frame);
        if (r < 0)
            return r;
    }
    *out = frame_ref(manager->kept_frame);
    return 0;
}

void manager_invalidate(Manager *manager)
{
    frame_unref(STEAL(manager->kept_frame));
    web_invalidate(manager->web);
}

static int write_metrics(Manager *manager, PageKind *kind, Buffer *out)
{
    CLEANUP(frame_unrefp) Frame *frame = NULL;
    FrameRequest request = exposition_request(manager->settings->scopes);
    const SeriesNames *names = series_cache_get(&manager->series, engine_plan(manager->engine));

    if (!names)
        return -ENOMEM;

    /* A total is saved before anyone sees it, so that none can fall after a restart. */
    request.totals = store_save(manager->store) == 0;
    int r = make_frame(manager, &request, &frame);
    if (r < 0)
        return r;

    if (!names->fit_openmetrics)
        *kind = PAGE_TEXT;
    TextSink text = text_sink_make(out, *kind == PAGE_TEXT ? FORMAT_TEXT : FORMAT_OPENMETRICS);
    exposition_write(&text.sink, frame, &manager->series);
    exposition_write_health(&text.sink, frame);
    series_cache_sweep(&manager->series);

    /* During a pause no sample renews the page, but the daemon's own series move on. */
    if (manager->paused)
        web_invalidate(manager->web);
    return text_sink_finish(&text);
}

int manager_write_page(void *manager, PageKind *kind, Buffer *out)
{
    CLEANUP(frame_unrefp) Frame *frame = NULL;

    if (*kind != PAGE_STATUS)
        return write_metrics(manager, kind, out);

    int r = make_frame(manager, &STATUS_PAGE_REQUEST, &frame);
    if (r >= 0)
        status_page_write(out, frame);
    return r;
}
