/* The frames that the manager gives to the bus, and makes into pages for the web process. */
#include "daemon/collector/manager.h"
#include "exporter/exposition.h"
#include "exporter/page/status_page.h"
#include "exporter/prometheus.h"

static int add_fault(Frame *frame, const char *text)
{
    if (!*text)
        return 0;

    int r = strings_add(&frame->arena, &frame->health.notes, text);
    if (r < 0)
        return r;
    return strings_add(&frame->arena, &frame->health.faults, text);
}

static int report_faults(const Manager *manager, Frame *frame)
{
    const Secrets *secrets = web_secrets(manager->web);

    int r = add_fault(frame, store_fault(manager->store));
    if (r < 0)
        return r;
    r = add_fault(frame, manager->files.renewal_fault.message);
    if (r < 0)
        return r;
    if (secrets_are_out_of_date(secrets))
        return add_fault(frame, secrets_describe_expiry(secrets).message);
    return 0;
}

static int report_health(Manager *manager, Frame *frame)
{
    Health *health = &frame->health;

    health->version = PERFSTATD_VERSION;
    health->state = manager_state(manager);
    health->last_error = arena_strdup(&frame->arena, manager->failures.last.message);
    health->settings_hash = arena_strdup(&frame->arena, manager->settings_hash);
    health->pause_reason = arena_strdup(&frame->arena, manager->sampling.pause_reason);
    health->pause_ends_at = manager->sampling.pause_ends_at;
    health->reload_failed = manager->failures.reload_failed;
    health->errors[CAUSE_RELOAD] = manager->failures.n_reloads;
    health->errors[CAUSE_PLAN] = manager->failures.n_plans;
    health->save_errors = store_count_failures(manager->store);
    if (!health->last_error || !health->pause_reason || !health->settings_hash ||
        strings_add_all(&frame->arena, &health->settings_files, &manager->settings->files) < 0 ||
        strings_add_all(&frame->arena, &health->listen, &manager->settings->listen) < 0)
        return -ENOMEM;

    int r = report_faults(manager, frame);
    if (r < 0)
        return r;
    return web_report(manager->web, health, frame->request.process_usage);
}

static int make_frame(Manager *manager, const FrameRequest *request, Frame **out)
{
    CLEANUP(frame_unrefp) Frame *frame = NULL;

    int r = session_report(manager->session, request, &frame);
    if (r < 0)
        return r;
    r = report_health(manager, frame);
    if (r < 0)
        return r;
    *out = STEAL(frame);
    return 0;
}

/* Such a frame stays true until the next sample, unlike one of cgroups or tasks, which come and go. */
static bool asks_only_for_places(const FrameRequest *request)
{
    return request->scopes != 0 && !request->cgroups && !request->processes && !request->columns &&
           !request->totals && !request->readings && !request->process_usage &&
           request->task_kind == SUBJECT_PLACE;
}

/* A client that goes through the CPUs one by one would otherwise have all of them evaluated each time. */
int manager_get_frame(void *context, const FrameRequest *request, Frame **out)
{
    Manager *manager = context;
    const Frame *kept = manager->caches.frame;

    if (!asks_only_for_places(request))
        return make_frame(manager, request, out);
    if (!kept || kept->request.length != request->length || kept->request.scopes != request->scopes) {
        frame_unref(STEAL(manager->caches.frame));

        int r = make_frame(manager, request, &manager->caches.frame);
        if (r < 0)
            return r;
    }
    *out = frame_ref(manager->caches.frame);
    return 0;
}

void manager_invalidate(Manager *manager)
{
    frame_unref(STEAL(manager->caches.frame));
    web_invalidate(manager->web);
}

static int write_metrics(Manager *manager, PageKind *kind, Buffer *out)
{
    CLEANUP(frame_unrefp) Frame *frame = NULL;
    FrameRequest request = exposition_request(manager->settings->scopes);

    /* A total is saved before anyone sees it, so that none can fall after a restart. */
    request.totals = store_save(manager->store) == 0;
    int r = make_frame(manager, &request, &frame);
    if (r < 0)
        return r;

    if (!exposition_fits_openmetrics(frame, &manager->caches.series))
        *kind = PAGE_TEXT;
    TextSink text = text_sink_make(out, *kind == PAGE_TEXT ? FORMAT_TEXT : FORMAT_OPENMETRICS);
    exposition_write(&text.sink, frame, &manager->caches.series);
    exposition_write_health(&text.sink, frame);
    series_cache_sweep(&manager->caches.series);

    /* During a pause no sample renews the page, but the daemon's own series move on. */
    if (session_is_paused(manager->session))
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
