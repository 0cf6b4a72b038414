/* What HTTP serves: the measurements with the daemon's own health, and the status page. */
#include <time.h>

#include "core/base/duration.h"
#include "daemon/collector/manager.h"
#include "exporter/exposition.h"
#include "exporter/page/status_page.h"
#include "exporter/process.h"

static void write_health(Writer *writer, const Manager *manager)
{
    const EngineStatistics *statistics = engine_statistics(manager->engine);
    const Plan *plan = engine_plan(manager->engine);
    size_t measured = cpu_set_count(&plan->layout.selected);

    writer_family(writer, FAMILY_GAUGE, "The daemon's version.", "perfstatd_build_info");
    writer_labelled(writer, "version", PERFSTATD_VERSION, 1);
    writer_single(writer, FAMILY_COUNTER, "perfstatd_samples_total", "Samples taken.",
                  (double)statistics->samples);
    writer_single(writer, FAMILY_COUNTER, "perfstatd_samples_missed_total",
                  "Samples skipped because the daemon woke too late.", (double)manager->cadence.missed);
    writer_single(writer, FAMILY_COUNTER, "perfstatd_sampling_seconds_total", "Time spent taking samples.",
                  (double)manager->sample_time / SECOND);
    writer_single(writer, FAMILY_GAUGE, "perfstatd_interval_seconds", "Time between samples.",
                  (double)manager->settings->interval / SECOND);
    writer_single(writer, FAMILY_GAUGE, "perfstatd_window_seconds", "Time that a gauge covers.",
                  (double)manager->settings->window / SECOND);
    writer_single(writer, FAMILY_COUNTER, "perfstatd_group_reopens_total",
                  "Groups that were found dead and opened anew.", (double)statistics->reopens);

    writer_family(writer, FAMILY_GAUGE, "How the counters are read.", "perfstatd_reader_info");
    writer_labelled(writer, "reader", engine_reads_with_bpf(manager->engine) ? "bpf" : "syscall", 1);
    writer_single(writer, FAMILY_GAUGE, "perfstatd_paused", "Whether counting is paused.",
                  engine_is_paused(manager->engine));
    writer_single(writer, FAMILY_GAUGE, "perfstatd_config_last_reload_successful",
                  "Whether the settings on disk were taken when last read.", !manager->reload_failed);
    writer_family(writer, FAMILY_GAUGE, "A hash of the settings in use.", "perfstatd_config_info");
    writer_labelled(writer, "hash", manager->settings_hash, 1);

    writer_family(writer, FAMILY_COUNTER, "Operations that failed.", "perfstatd_errors_total");
    writer_labelled(writer, "cause", "open", (double)statistics->open_errors);
    writer_labelled(writer, "cause", "read", (double)statistics->read_errors);
    writer_labelled(writer, "cause", "reload", (double)manager->reload_errors);
    writer_labelled(writer, "cause", "plan", (double)manager->plan_errors);
    writer_labelled(writer, "cause", "accept", (double)web_errors(manager->web)->accept);
    writer_labelled(writer, "cause", "tls", (double)web_errors(manager->web)->tls);
    writer_labelled(writer, "cause", "auth", (double)web_errors(manager->web)->auth);
    writer_labelled(writer, "cause", "timeout", (double)web_errors(manager->web)->timeout);

    writer_family(writer, FAMILY_GAUGE, "CPUs, by whether they are measured.", "perfstatd_cpus");
    writer_labelled(writer, "state", "measured", (double)measured);
    writer_labelled(writer, "state", "left_out", (double)(cpu_set_count(&plan->layout.online) - measured));
    writer_labelled(writer, "state", "offline", (double)cpu_set_count(&plan->layout.awaited));
}

static void write_age(Writer *writer, const Snapshot *snapshot)
{
    double age = (double)(monotonic_now() - snapshot->sampled_at) / SECOND;
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    writer_single(writer, FAMILY_GAUGE, "perfstatd_sample_age_seconds",
                  "Age of the last sample when this page was written.", age);
    writer_single(writer, FAMILY_GAUGE, "perfstatd_last_sample_timestamp_seconds",
                  "When the last sample was taken, in Unix time.",
                  (double)now.tv_sec + (double)now.tv_nsec / SECOND - age);
}

void manager_write_status_page(void *context, Buffer *out)
{
    Manager *manager = context;
    PageFacts facts = { PERFSTATD_VERSION, manager_state(manager), manager->last_error.message };

    status_page_write(out, engine_snapshot(manager->engine, SCOPE_BIT(SCOPE_CPU)), &facts);
}

Format manager_write_metrics(void *context, Format format, Buffer *out)
{
    Manager *manager = context;
    CLEANUP(writer_done)
    Writer writer = { .out = out, .format = manager->series.fit_openmetrics ? format : FORMAT_TEXT };
    ScopeMask scopes = manager->settings->scopes;

    /* A total is saved before anyone sees it, so that none can fall after a crash. */
    out->failed |= store_save(manager->store, manager->engine) == -ENOMEM;
    exposition_write(&writer, engine_snapshot(manager->engine, scopes), &manager->series, scopes);
    FOR_EACH_COMPANION(companion, manager)
        companion->kind->write_metrics(companion, &writer);
    write_health(&writer, manager);
    write_age(&writer, engine_snapshot(manager->engine, scopes));
    process_write(&writer, web_process_files(manager->web), manager->start_time_seconds);
    writer_finish(&writer);
    return writer.format;
}
