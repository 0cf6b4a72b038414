#include "core/source/ibs/sampler.h"

#include "core/base/file.h"
#include "core/base/shortage.h"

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
    const char *directory = arena_printf(&scratch, "%s/sys/bus/event_source/devices", root);
    Pmu *pmu;

    if (!directory)
        return -ENOMEM;
    if (!file_exists("%s/%s/type", directory, ibs_pmu_name(kind)))
        return -ENXIO;
    int r = pmu_read(&pmu, &scratch, directory, ibs_pmu_name(kind), &plan->layout.online);
    if (r < 0)
        return r;
    *code = (EventCode){ .type = pmu->type };
    r = pmu_set_term(pmu, code->config, kind == IBS_OP ? "cnt_ctl" : "rand_en", 1, &(Error){ "" });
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
    sampler->n_streams += r == 0;
    socket->sampled[kind] |= r == 0;
    return r;
}

/* A CPU that refuses does not stop the others. One that has just gone offline is no failure. */
static int open_streams(IbsSampler *sampler, IbsKind kind, const Plan *plan, RingRequest *request)
{
    int result = 0;

    FOR_EACH_CPU(cpu, &plan->layout.selected) {
        request->target = ON_CPU(cpu);
        int r = sampler->streams ? open_stream(sampler, kind, plan, request) : -ENOMEM;
        result = r < 0 && r != -ENODEV ? r : result;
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

void ibs_sampler_start(IbsSampler *sampler, const IbsSettings *settings, const Plan *plan, const char *root,
                       bool paused)
{
    sampler->wanted[IBS_OP] = settings->op;
    sampler->wanted[IBS_FETCH] = settings->fetch;
    sampler->why.message[0] = '\0';
    if (settings->op || settings->fetch)
        sampler->streams = calloc(N_IBS_KINDS * cpu_set_count(&plan->layout.selected) + 1, sizeof(IbsStream));

    for (IbsKind kind = 0; kind < N_IBS_KINDS; kind++) {
        RingRequest request = { .period = settings->period,
                                .sample_type = IBS_SAMPLE_TYPE,
                                .size = RING_SIZE };

        if (!sampler->wanted[kind])
            continue;
        int r = find_code(&request.code, kind, plan, root);
        if (r == 0 && !paused)
            r = open_streams(sampler, kind, plan, &request);
        if (r != -ENOBUFS) /* the limit on locked memory does not pass */
            shortage_note(r);
        sampler->reasons[kind] = r < 0    ? explain(r, kind, plan, &sampler->why)
                                 : paused ? REASON_PAUSED
                                          : REASON_OK;
    }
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
