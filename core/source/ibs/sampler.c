/* Samples ibs_op and ibs_fetch on each measured CPU. Samples add up in a tally for each socket until the next
 * read. */
#include "core/source/ibs/sampler.h"

#include "core/ibs/columns.h"
#include "core/source/list.h"

/* Some 700 op samples. At the default period a busy CPU fills half of that in about a second. */
enum { RING_SIZE = 64 << 10 };

typedef struct IbsSocket {
    const RegistryEntry *entry;
    Meter *meter;
    bool sampled[N_IBS_KINDS];
    IbsTally tally;
} IbsSocket;

typedef struct IbsSampler {
    Source source;
    Arena arena; /* of the sockets, the streams and their descriptors */
    ARRAY(IbsSocket *) sockets;
    IbsStream *streams;
    int *descriptors;
    size_t n_streams;
    IbsSettings settings;
    CpuSet cpus;
    Reason reasons[N_IBS_KINDS];
    Error why; /* one that is wanted is not sampled everywhere; or empty */
} IbsSampler;

static bool is_wanted(const IbsSampler *sampler, IbsKind kind)
{
    return kind == IBS_OP ? sampler->settings.op : sampler->settings.fetch;
}

static IbsSocket *find_socket(IbsSampler *sampler, int id)
{
    const Subject subject = { .place = { .scope = SCOPE_SOCKET, .id = id, .socket = id } };
    const RegistryEntry *entry = registry_add(sampler->source.registry, &subject);
    if (!entry)
        return NULL;

    FOR_EACH(socket, sampler->sockets)
        if ((*socket)->entry == entry)
            return *socket;

    IbsSocket *socket = arena_new(&sampler->arena, IbsSocket, 1);
    if (!socket || array_push(&sampler->arena, &sampler->sockets, socket) < 0)
        return NULL;
    socket->entry = entry;
    socket->meter = sampler->source.meter;
    return socket;
}

/* Counting ops rather than cycles makes a sample stand for so many ops. A random start avoids lockstep. */
static int find_code(EventCode *code, IbsKind kind, const Plan *plan)
{
    CLEANUP(arena_done) Arena scratch = { 0 };
    Sysfs sysfs = { .root = "" };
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

/* While paused, it only finds out what could be sampled. A failure is a shortage. */
static int open_all(IbsSampler *sampler, const Plan *plan, bool paused)
{
    size_t most = N_IBS_KINDS * cpu_set_count(&plan->layout.selected);
    int shortage = 0;

    assert(sampler->n_streams == 0);
    sampler->streams = arena_new(&sampler->arena, IbsStream, most);
    sampler->descriptors = arena_new(&sampler->arena, int, most);

    for (IbsKind kind = 0; kind < N_IBS_KINDS; kind++) {
        RingRequest request = { .period = sampler->settings.period,
                                .sample_type = IBS_SAMPLE_TYPE,
                                .size = RING_SIZE };

        if (!is_wanted(sampler, kind))
            continue;
        int r = find_code(&request.code, kind, plan);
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

static void add_to_meter(void *context, const Column *column, const PartKey *key, const double *counts)
{
    const IbsSocket *socket = context;

    if (column->kind == COLUMN_HISTOGRAM)
        meter_add_histogram(socket->meter, socket->entry, column, key, counts);
    else
        meter_add_part(socket->meter, socket->entry, column, key, *counts);
}

/* Says for each kind why it is sampled or not. With `withdraws`, that is no longer so. */
static void tell_availability(IbsSampler *sampler, bool withdraws)
{
    Source *source = &sampler->source;

    for (IbsKind kind = 0; kind < N_IBS_KINDS; kind++) {
        PartKey key = { { ibs_pmu_name(kind), reason_name(sampler->reasons[kind]) } };
        double level = sampler->reasons[kind] == REASON_OK;

        if (is_wanted(sampler, kind))
            meter_add_part(source->meter, registry_system(source->registry), &ibs_available_column, &key,
                           withdraws ? NAN : level);
    }
}

static void source_read(Source *source)
{
    IbsSampler *sampler = (IbsSampler *)source;

    for (size_t i = 0; i < sampler->n_streams; i++)
        ibs_stream_drain(&sampler->streams[i]);
    FOR_EACH(socket, sampler->sockets) {
        ibs_tally_visit(&(*socket)->tally, (*socket)->sampled, add_to_meter, *socket);
        (*socket)->tally = (IbsTally){ 0 };
    }
    tell_availability(sampler, false);
}

static void close_all(IbsSampler *sampler)
{
    for (size_t i = 0; i < sampler->n_streams; i++)
        ring_close(&sampler->streams[i].ring);
    arena_done(&sampler->arena);
    memset(&sampler->sockets, 0, sizeof(sampler->sockets));
    sampler->n_streams = 0;
    sampler->why.message[0] = '\0';
}

static bool may_go_on(const IbsSampler *sampler, const SourceSetup *setup, const IbsSettings *settings)
{
    if (sampler->n_streams == 0 || sampler->why.message[0] || setup->paused || setup->cpus_have_been_away)
        return false;
    return sampler->settings.op == settings->op && sampler->settings.fetch == settings->fetch &&
           sampler->settings.period == settings->period &&
           cpu_set_equal(&sampler->cpus, &setup->plan->layout.selected);
}

static int source_start(Source *source, const SourceSetup *setup)
{
    IbsSampler *sampler = (IbsSampler *)source;
    IbsSettings settings = setup->ibs ? *setup->ibs : (IbsSettings){ 0 };
    bool lacking = false;
    int r = 0;

    if (may_go_on(sampler, setup, &settings))
        return 0;
    source_read(source);
    tell_availability(sampler, true);
    close_all(sampler);

    sampler->settings = settings;
    sampler->cpus = setup->plan->layout.selected;
    source->is_off = !settings.op && !settings.fetch;
    if (!source->is_off)
        r = open_all(sampler, setup->plan, setup->paused);

    /* The counts of samples are served from the start, at 0. */
    source_read(source);

    for (IbsKind kind = 0; kind < N_IBS_KINDS; kind++)
        lacking |= is_wanted(sampler, kind) && reason_is_fixable(sampler->reasons[kind]);
    source_set_note(source, sampler->why.message, lacking);
    source->wakeups = sampler->descriptors;
    source->n_wakeups = sampler->n_streams;
    return r;
}

/* A ring is half full. */
static void source_attend(Source *source, int fd)
{
    IbsSampler *sampler = (IbsSampler *)source;

    for (size_t i = 0; i < sampler->n_streams; i++)
        if (sampler->descriptors[i] == fd)
            ibs_stream_drain(&sampler->streams[i]);
}

static void source_free(Source *source)
{
    close_all((IbsSampler *)source);
    free(source);
}

Source *ibs_source_new(void)
{
    static const SourceKind kind = {
        .topic = "ibs",
        .columns = ibs_columns,
        .start = source_start,
        .read = source_read,
        .reset = source_read, /* so that what is in the rings is zeroed too */
        .free = source_free,
        .attend = source_attend,
        .attends_when_idle = true,
    };
    IbsSampler *sampler = calloc(1, sizeof(*sampler));
    if (!sampler)
        return NULL;

    sampler->source.kind = &kind;
    return &sampler->source;
}
