/* Samples ibs_op and ibs_fetch on each measured CPU, and keeps a tally for each socket. */
#pragma once

#include "core/kernel/ring.h"
#include "core/source/source.h"

typedef struct IbsStream {
    Ring ring;
    IbsKind kind;
    IbsModel model;
    IbsTally *tally;
} IbsStream;

/* A zeroed sampler is stopped. Sockets are only ever added, so that no total falls. */
typedef struct IbsSampler {
    Source source;
    Arena arena;
    ARRAY(IbsSocket *) sockets;
    IbsStream *streams;
    int *descriptors; /* of the streams */
    size_t n_streams;
    uint64_t period;
    CpuSet cpus;
    bool wanted[N_IBS_KINDS];
    Reason reasons[N_IBS_KINDS];
    Error why; /* one that is wanted is not sampled everywhere; or empty */
} IbsSampler;

/* A sampler for the running machine; NULL if memory ran out. */
Source *ibs_source_new(void);

/* `root` is "" for the running machine. While paused, it only finds out what could be sampled. A failure is a
 * shortage. */
int ibs_sampler_start(IbsSampler *sampler, const IbsSettings *settings, const Plan *plan, const char *root,
                      bool paused);

/* Takes in what is left in the rings, and closes them. */
void ibs_sampler_stop(IbsSampler *sampler);
void ibs_sampler_done(IbsSampler *sampler);

void ibs_stream_drain(IbsStream *stream);
void ibs_sampler_drain(IbsSampler *sampler);
void ibs_sampler_zero(IbsSampler *sampler);
int ibs_sampler_report(const IbsSampler *sampler, Frame *frame);

/* Writes nothing if there is nothing to keep. */
void ibs_sampler_save(const IbsSampler *sampler, Buffer *out);
int ibs_sampler_restore(IbsSampler *sampler, WordReader *reader);
