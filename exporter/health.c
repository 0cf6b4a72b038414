/* The series in which the daemon tells about itself. */
#include <time.h>

#include "core/base/duration.h"
#include "core/base/text.h"
#include "exporter/exposition.h"

static void write_info(Sink *sink, const char *name, const char *help, Label label)
{
    sink->family(sink, FAMILY_GAUGE, help, "%s", name);
    SINK_POINT(sink, 1, label);
}

static void write_sampling(Sink *sink, const Health *health, double age)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    sink_single(sink, FAMILY_COUNTER, "perfstatd_samples_total", "Samples taken.", (double)health->samples);
    sink_single(sink, FAMILY_COUNTER, "perfstatd_samples_missed_total",
                "Samples skipped because the daemon woke too late.", (double)health->missed_samples);
    sink_single(sink, FAMILY_COUNTER, "perfstatd_sampling_seconds_total", "Time spent taking samples.",
                (double)health->sampling_time / SECOND);
    sink_single(sink, FAMILY_GAUGE, "perfstatd_sample_age_seconds",
                "Age of the last sample when this page was written.", age);
    sink_single(sink, FAMILY_GAUGE, "perfstatd_last_sample_timestamp_seconds",
                "When the last sample was taken, in Unix time.",
                (double)now.tv_sec + (double)now.tv_nsec / SECOND - age);
    sink_single(sink, FAMILY_GAUGE, "perfstatd_interval_seconds", "Time between samples.",
                (double)health->interval / SECOND);
    sink_single(sink, FAMILY_GAUGE, "perfstatd_window_seconds", "Time that a gauge covers.",
                (double)health->window / SECOND);
    sink_single(sink, FAMILY_GAUGE, "perfstatd_paused", "Whether counting is paused.", health->paused);
    sink_single(sink, FAMILY_GAUGE, "perfstatd_sharing_counters",
                "Whether the hardware counters are left free half of the time, because some task is counted.",
                health->leaves_room);
    write_info(sink, "perfstatd_reader_info", "How the counters are read.",
               (Label){ "reader", health->reads_with_bpf ? "bpf" : "syscall" });
}

static void write_state(Sink *sink, const Health *health)
{
    static const char *const states[] = { "running", "degraded", "paused" };

    sink->family(sink, FAMILY_GAUGE, "1 for the daemon's state, and 0 for the others.", "perfstatd_state");
    for (size_t i = 0; i < ELEMENTS(states); i++)
        SINK_POINT(sink, text_equal(states[i], health->state), { "state", states[i] });
    if (health->certificate_expires_at > 0)
        sink_single(sink, FAMILY_GAUGE, "perfstatd_tls_certificate_expiry_timestamp_seconds",
                    "When the first certificate of the served chain expires, in Unix time.",
                    health->certificate_expires_at);
}

static void write_troubles(Sink *sink, const Health *health)
{
    static const char *const causes[N_CAUSES] = {
        [CAUSE_OPEN] = "open", [CAUSE_READ] = "read",       [CAUSE_RELOAD] = "reload",
        [CAUSE_PLAN] = "plan", [CAUSE_ACCEPT] = "accept",   [CAUSE_TLS] = "tls",
        [CAUSE_AUTH] = "auth", [CAUSE_TIMEOUT] = "timeout",
    };

    sink_single(sink, FAMILY_COUNTER, "perfstatd_group_reopens_total",
                "Groups that were found dead and opened anew.", (double)health->reopens);
    sink_single(sink, FAMILY_COUNTER, "perfstatd_web_restarts_total",
                "Times that the web process ended and was started again.", (double)health->web_restarts);
    sink_single(sink, FAMILY_COUNTER, "perfstatd_save_errors_total",
                "Times that the totals could not be saved.", (double)health->save_errors);
    sink_single(sink, FAMILY_GAUGE, "perfstatd_counters_implausible",
                "Counters of cycles or instructions that were found to count far too little on a busy CPU.",
                (double)health->implausible_counters);
    sink_single(sink, FAMILY_GAUGE, "perfstatd_groups_starved",
                "Groups that wait for counters and do not get them, summed over the CPUs.",
                (double)health->starved_groups);
    sink->family(sink, FAMILY_COUNTER, "Operations that failed.", "perfstatd_errors_total");
    for (ErrorCause cause = 0; cause < N_CAUSES; cause++)
        SINK_POINT(sink, (double)health->errors[cause], { "cause", causes[cause] });
}

static void write_cpus(Sink *sink, const Layout *layout)
{
    sink->family(sink, FAMILY_GAUGE, "CPUs, by whether they are measured.", "perfstatd_cpus");
    SINK_POINT(sink, (double)cpu_set_count(&layout->selected), { "state", "measured" });
    SINK_POINT(sink, (double)cpu_set_count(&layout->left_out), { "state", "left_out" });
    SINK_POINT(sink, (double)cpu_set_count(&layout->awaited), { "state", "offline" });
}

static void write_cgroups(Sink *sink, const CgroupHealth *cgroups)
{
    sink->family(sink, FAMILY_GAUGE, "Cgroups that match, by what has become of them.", "perfstatd_cgroups");
    SINK_POINT(sink, (double)cgroups->exported, { "state", "exported" });
    SINK_POINT(sink, (double)cgroups->removed, { "state", "removed" });
    SINK_POINT(sink, (double)cgroups->left_out, { "state", "left_out" });
    write_info(sink, "perfstatd_cgroup_method_info", "How counts are attributed to cgroups.",
               (Label){ "method", cgroups->method });
    sink_single(sink, FAMILY_COUNTER, "perfstatd_cgroup_read_errors_total", "Reads for cgroups that failed.",
                (double)cgroups->read_errors);
}

/* Every Prometheus client has these. */
static void write_process(Sink *sink, const ProcessHealth *process)
{
    sink_single(sink, FAMILY_COUNTER, "process_cpu_seconds_total", "User and system CPU time used.",
                process->cpu_seconds);
    sink_single(sink, FAMILY_GAUGE, "process_virtual_memory_bytes", "Address space in use.",
                process->virtual_bytes);
    sink_single(sink, FAMILY_GAUGE, "process_resident_memory_bytes", "Memory in use.",
                process->resident_bytes);
    sink_single(sink, FAMILY_GAUGE, "process_open_fds", "Open file descriptors.", process->open_descriptors);
    sink_single(sink, FAMILY_GAUGE, "process_max_fds", "Limit on open file descriptors.",
                process->descriptor_limit);
    sink_single(sink, FAMILY_GAUGE, "process_start_time_seconds", "When the process started, in Unix time.",
                process->start_time_seconds);
}

void exposition_write_health(Sink *sink, const Frame *frame)
{
    const Health *health = &frame->health;

    write_info(sink, "perfstatd_build_info", "The daemon's version.", (Label){ "version", health->version });
    write_info(sink, "perfstatd_config_info", "A hash of the settings in use.",
               (Label){ "hash", health->settings_hash });
    sink_single(sink, FAMILY_GAUGE, "perfstatd_config_last_reload_successful",
                "Whether the settings on disk were taken when last read.", !health->reload_failed);
    write_sampling(sink, health, table_age(frame_table(frame, SUBJECT_PLACE)));
    write_state(sink, health);
    write_troubles(sink, health);
    write_cpus(sink, &frame->schema->layout);
    if (health->cgroups.method)
        write_cgroups(sink, &health->cgroups);
    write_process(sink, &health->process);
}
