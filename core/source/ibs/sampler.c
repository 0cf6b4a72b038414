#include "core/source/ibs/sampler.h"

/* Some 700 op samples. At the default period a busy CPU fills half of that in about a second. */
enum { RING_SIZE = 64 << 10 };

static IbsSocket *find_socket(IbsSampler *sampler, int id)
{
    FOR_EACH(socket, sampler->sockets)
        if ((*socket)->id == id)
            return *socket;

    IbsSocket *socket = arena_new(&sampler->arena, IbsSocket, 1);
    if (!socket || array_push(&sampler->arena, &sampler->sockets, socket) < 0)
        return NULL;
    socket->id = id;
    return socket;
}

/* Counting ops rather than cycles makes a sample stand for so many ops. A random start avoids lockstep. */
static int find_code(EventCode *code, IbsKind kind, const Plan *plan, const char *root)
{
    CLEANUP(arena_done) Arena scratch = { 0 };
    Sysfs sysfs = { .root = root };
    Pmu *pmu;

    if (!sysfs_exists(&sysfs, PMU_DIRECTORY "/%s/type", ibs_pmu_name(kind)))
        return sysfs.shortage ?: -ENXIO;
    int r = pmu_read(&pmu, &scratch, &sysfs, ibs_pmu_name(kind), &plan->layout.online);
    if (r < 0)
        return sysfs.shortage ?: r;
    *code = (EventCode){ .type = pmu->type };
    r = pmu_set_term(pmu, code->config, kind == IBS_OP ? "cnt_ctl" : "rand_en", 1, &(Error){ "" });
    if (sysfs.shortage < 0)
        return sysfs.shortage;
    return r == -ENOENT ? 0 : r;
}

static int open_stream(IbsSampler *sampler, IbsKind kind, const Plan *plan, const RingRequest *request)
{
    const Layout *layout = &plan->layout;
    IbsSocket *socket =
        find_socket(sampler, layout->places.items[layout->place_of[request->target.cpu][SCOPE_SOCKET]].id);
    IbsStream *stream = &sampler->streams[sampler->n_streams];

    if (!socket)
        return -ENOMEM;
    *stream =
        (IbsStream){ .kind = kind, .model = ibs_model_from_id(plan->identity.id), .tally = &socket->tally };
    int r = ring_open(&stream->ring, request);
    if (r < 0)
        return r;
    sampler->descriptors[sampler->n_streams++] = stream->ring.fd;
    socket->sampled[kind] = true;
    return 0;
}

/* A CPU that refuses does not stop the others. One that has just gone offline is no failure. */
static int open_streams(IbsSampler *sampler, IbsKind kind, const Plan *plan, RingRequest *request)
{
    int result = 0;

    if (!sampler->streams || !sampler->descriptors)
        return -ENOMEM;
    FOR_EACH_CPU(cpu, &plan->layout.selected) {
        request->target = ON_CPU(cpu);
        int r = open_stream(sampler, kind, plan, request);
        if (r < 0 && r != -ENODEV)
            result = r;
    }
    return result;
}

static Reason explain(int code, IbsKind kind, const Plan *plan, Error *why)
{
    const char *name = ibs_pmu_name(kind);

    if (code == -ENXIO) {
        error_format(why,
                     "IBS is not sampled: this host has no PMU %s. %sThe BIOS settings may have it turned "
                     "off, and VMs seldom get it",
                     name,
                     ibs_model_from_id(plan->identity.id).is_amd ? "" : "Only AMD processors have it. ");
        return REASON_NO_PMU;
    }
    error_format(why, "%s cannot be sampled on every CPU: ", name);
    if (code == -ENOBUFS) {
        error_append(why, "its ring buffers exceed kernel.perf_event_mlock_kb and the limit on locked "
                          "memory; raise LimitMEMLOCK=");
        return REASON_LIMIT;
    }
    Reason reason = reason_of_refusal(code);
    error_append(why, "%s",
                 reason == REASON_PERMISSION ? "it samples the kernel too, which takes CAP_PERFMON"
                                             : strerror(-code));
    return reason;
}

int ibs_sampler_start(IbsSampler *sampler, const IbsSettings *settings, const Plan *plan, const char *root,
                      bool paused)
{
    size_t most = N_IBS_KINDS * cpu_set_count(&plan->layout.selected) + 1;
    int shortage = 0;

    assert(sampler->n_streams == 0);
    sampler->wanted[IBS_OP] = settings->op;
    sampler->wanted[IBS_FETCH] = settings->fetch;
    sampler->why.message[0] = '\0';
    if (settings->op || settings->fetch) {
        sampler->streams = calloc(most, sizeof(*sampler->streams));
        sampler->descriptors = calloc(most, sizeof(*sampler->descriptors));
    }

    for (IbsKind kind = 0; kind < N_IBS_KINDS; kind++) {
        RingRequest request = { .period = settings->period,
                                .sample_type = IBS_SAMPLE_TYPE,
                                .size = RING_SIZE };

        if (!sampler->wanted[kind])
            continue;
        int r = find_code(&request.code, kind, plan, root);
        if (r == 0 && !paused)
            r = open_streams(sampler, kind, plan, &request);
        if (is_shortage(r) && r != -ENOBUFS) /* the limit on locked memory does not pass */
            shortage = r;
        if (r < 0)
            sampler->reasons[kind] = explain(r, kind, plan, &sampler->why);
        else
            sampler->reasons[kind] = paused ? REASON_PAUSED : REASON_OK;
    }
    return shortage;
}

static void on_record(void *context, const struct perf_event_header *header, const void *body)
{
    IbsStream *stream = context;

    ibs_tally_record(stream->tally, stream->kind, &stream->model, header, body);
}

void ibs_stream_drain(IbsStream *stream)
{
    if (ring_drain(&stream->ring, on_record, stream) < 0)
        stream->tally->outcomes[stream->kind][OUTCOME_INVALID]++;
}

void ibs_sampler_drain(IbsSampler *sampler)
{
    for (size_t i = 0; i < sampler->n_streams; i++)
        ibs_stream_drain(&sampler->streams[i]);
}

void ibs_sampler_stop(IbsSampler *sampler)
{
    for (size_t i = 0; i < sampler->n_streams; i++) {
        ibs_stream_drain(&sampler->streams[i]);
        ring_close(&sampler->streams[i].ring);
    }
    free(STEAL(sampler->streams));
    free(STEAL(sampler->descriptors));
    sampler->n_streams = 0;
}

void ibs_sampler_done(IbsSampler *sampler)
{
    ibs_sampler_stop(sampler);
    arena_done(&sampler->arena);
    *sampler = (IbsSampler){ 0 };
}

void ibs_sampler_zero(IbsSampler *sampler)
{
    FOR_EACH(socket, sampler->sockets)
        memset(&(*socket)->tally, 0, sizeof(IbsTally));
}

/* For each socket: its id, whether ops and fetches were sampled, a count, and so many of the tally's numbers.
 */
void ibs_sampler_save(const IbsSampler *sampler, Buffer *out)
{
    FOR_EACH(item, sampler->sockets) {
        const IbsSocket *socket = *item;

        WORDS_PUT(out, socket->id, socket->sampled[IBS_OP], socket->sampled[IBS_FETCH],
                  sizeof(IbsTally) / WORD);
        buffer_append(out, &socket->tally, sizeof(IbsTally));
    }
}

int ibs_sampler_restore(IbsSampler *sampler, WordReader *reader)
{
    while (reader->at < reader->end && sampler->sockets.n < CPU_LIMIT) {
        IbsSocket saved = { .id = (int)words_take(reader, INT_MAX) };

        saved.sampled[IBS_OP] = words_take(reader, true);
        saved.sampled[IBS_FETCH] = words_take(reader, true);
        for (size_t i = 0, n = (size_t)words_take(reader, sizeof(IbsTally) / WORD); i < n; i++)
            memcpy((char *)&saved.tally + i * WORD, &(double){ words_take_amount(reader) }, WORD);
        if (reader->damaged)
            return -EBADMSG;

        IbsSocket *socket = find_socket(sampler, saved.id);
        if (!socket)
            return -ENOMEM;
        *socket = saved;
    }
    return 0;
}

static bool may_go_on(const IbsSampler *sampler, const SourceSetup *setup)
{
    return sampler->n_streams > 0 && !sampler->why.message[0] && !setup->paused &&
           !setup->cpus_have_been_away && sampler->wanted[IBS_OP] == setup->ibs->op &&
           sampler->wanted[IBS_FETCH] == setup->ibs->fetch && sampler->period == setup->ibs->period &&
           cpu_set_equal(&sampler->cpus, &setup->plan->layout.selected);
}

static int source_start(Source *source, const SourceSetup *setup)
{
    IbsSampler *sampler = (IbsSampler *)source;
    bool lacking = false;

    if (may_go_on(sampler, setup))
        return 0;
    ibs_sampler_stop(sampler);
    sampler->period = setup->ibs->period;
    sampler->cpus = setup->plan->layout.selected;

    int r = ibs_sampler_start(sampler, setup->ibs, setup->plan, "", setup->paused);
    for (IbsKind kind = 0; kind < N_IBS_KINDS; kind++)
        lacking |= sampler->wanted[kind] && reason_is_fixable(sampler->reasons[kind]);
    source_set_note(source, sampler->why.message, lacking);
    source->wakeups = sampler->descriptors;
    source->n_wakeups = sampler->n_streams;
    source->is_volatile = sampler->n_streams > 0;
    return r;
}

static void source_read(Source *source)
{
    ibs_sampler_drain((IbsSampler *)source);
}

/* A ring is half full. */
static void source_attend(Source *source, int fd)
{
    IbsSampler *sampler = (IbsSampler *)source;

    for (size_t i = 0; i < sampler->n_streams; i++)
        if (sampler->descriptors[i] == fd)
            ibs_stream_drain(&sampler->streams[i]);
}

int ibs_sampler_report(const IbsSampler *sampler, Frame *frame)
{
    if (!frame->request.ibs)
        return 0;
    memcpy(frame->ibs.wanted, sampler->wanted, sizeof(sampler->wanted));
    memcpy(frame->ibs.reasons, sampler->reasons, sizeof(sampler->reasons));
    FOR_EACH(socket, sampler->sockets)
        if (array_push(&frame->arena, &frame->ibs.sockets, **socket) < 0)
            return -ENOMEM;
    return 0;
}

static int source_report(Source *source, Frame *frame)
{
    return ibs_sampler_report((IbsSampler *)source, frame);
}

static void source_reset(Source *source)
{
    ibs_sampler_drain((IbsSampler *)source);
    ibs_sampler_zero((IbsSampler *)source);
}

static void source_save(Source *source, Buffer *out)
{
    ibs_sampler_save((IbsSampler *)source, out);
}

static int source_restore(Source *source, WordReader *section)
{
    return ibs_sampler_restore((IbsSampler *)source, section);
}

static void source_free(Source *source)
{
    ibs_sampler_done((IbsSampler *)source);
    free(source);
}

Source *ibs_source_new(void)
{
    static const SourceKind kind = {
        .topic = "ibs",
        .name = "ibs",
        .start = source_start,
        .read = source_read,
        .report = source_report,
        .reset = source_reset,
        .free = source_free,
        .save = source_save,
        .restore = source_restore,
        .attend = source_attend,
        .attends_when_idle = true,
    };
    IbsSampler *sampler = calloc(1, sizeof(*sampler));
    if (!sampler)
        return NULL;

    sampler->source.kind = &kind;
    return &sampler->source;
}
