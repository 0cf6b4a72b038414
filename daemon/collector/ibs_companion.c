#include "daemon/collector/ibs_companion.h"

#include "daemon/collector/manager.h"
#include "exporter/ibs.h"

typedef struct IbsCompanion {
    Companion companion;
    IbsSampler sampler;
    sd_event_source **sources; /* by stream */
} IbsCompanion;

static IbsSampler *sampler_of(Companion *companion)
{
    return &((IbsCompanion *)companion)->sampler;
}

/* One ring at a time, and only while nothing else is waiting. A dead event would be ready for ever. */
static int on_ring_half_full(sd_event_source *source, int fd, uint32_t events, void *stream)
{
    ibs_stream_drain(stream);
    return events & (EPOLLHUP | EPOLLERR) ? sd_event_source_set_enabled(source, SD_EVENT_OFF) : 0;
}

static void start(Companion *companion)
{
    IbsCompanion *self = (IbsCompanion *)companion;
    const Manager *manager = companion->manager;
    IbsSampler *sampler = &self->sampler;
    bool lacking = false;

    ibs_sampler_start(sampler, &manager->settings->ibs, engine_plan(manager->engine), "",
                      engine_is_paused(manager->engine));
    for (IbsKind kind = 0; kind < N_IBS_KINDS; kind++)
        lacking |= sampler->wanted[kind] && reason_is_fixable(sampler->reasons[kind]);
    companion_set_note(companion, "ibs", sampler->why.message, lacking);

    /* A ring that cannot be polled is still drained at each sample, and counts what it loses. */
    self->sources = sampler->n_streams > 0 ? calloc(sampler->n_streams, sizeof(sd_event_source *)) : NULL;
    for (size_t i = 0; self->sources && i < sampler->n_streams; i++)
        if (sd_event_add_io(manager->loop, &self->sources[i], sampler->streams[i].ring.fd, EPOLLIN,
                            on_ring_half_full, &sampler->streams[i]) >= 0)
            sd_event_source_set_priority(self->sources[i], SD_EVENT_PRIORITY_IDLE);
}

static void stop(Companion *companion)
{
    IbsCompanion *self = (IbsCompanion *)companion;

    for (size_t i = 0; self->sources && i < self->sampler.n_streams; i++)
        sd_event_source_disable_unref(self->sources[i]);
    free(STEAL(self->sources));
    ibs_sampler_stop(&self->sampler);
}

static void sample(Companion *companion)
{
    ibs_sampler_drain(sampler_of(companion));
}

static void zero(Companion *companion)
{
    ibs_sampler_zero(sampler_of(companion));
}

static void write_metrics(Companion *companion, Writer *writer)
{
    ibs_write(writer, sampler_of(companion));
}

static void save(Companion *companion, Buffer *out)
{
    ibs_sampler_save(sampler_of(companion), out);
}

static int restore(Companion *companion, WordReader *reader)
{
    return ibs_sampler_restore(sampler_of(companion), reader);
}

static void done(Companion *companion)
{
    stop(companion);
    ibs_sampler_done(sampler_of(companion));
}

const CompanionKind ibs_companion = {
    .size = sizeof(IbsCompanion),
    .done = done,
    .start = start,
    .stop = stop,
    .sample = sample,
    .zero = zero,
    .write_metrics = write_metrics,
    .annex = "ibs",
    .save = save,
    .restore = restore,
};
