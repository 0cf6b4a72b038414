/* Samples ibs_op and ibs_fetch on each measured CPU, and keeps a tally for each socket. */
#pragma once

#include "core/base/words.h"
#include "core/ibs/tally.h"
#include "core/kernel/ring.h"
#include "core/plan/plan.h"
#include "core/source/ibs/settings.h"

typedef struct IbsSocket {
    int id;
    bool sampled[N_IBS_KINDS]; /* ever */
    IbsTally tally;
} IbsSocket;

typedef struct IbsStream {
    Ring ring;
    IbsKind kind;
    IbsModel model;
    IbsTally *tally;
} IbsStream;

/* A zeroed sampler is stopped. Sockets are only ever added, so that no total falls. */
typedef struct IbsSampler {
    Arena arena;
    ARRAY(IbsSocket *) sockets;
    IbsStream *streams;
    size_t n_streams;
    bool wanted[N_IBS_KINDS];
    Reason reasons[N_IBS_KINDS];
    Error why; /* one that is wanted is not sampled everywhere; or empty */
} IbsSampler;

/* `root` is "" for the running machine. While paused, it only finds out what could be sampled. */
void ibs_sampler_start(IbsSampler *sampler, const IbsSettings *settings, const Plan *plan, const char *root,
                       bool paused);

/* Takes in what is left in the rings, and closes them. */
void ibs_sampler_stop(IbsSampler *sampler);
void ibs_sampler_done(IbsSampler *sampler);

void ibs_stream_drain(IbsStream *stream);
void ibs_sampler_drain(IbsSampler *sampler);
void ibs_sampler_zero(IbsSampler *sampler);

/* Writes nothing if there is nothing to keep. */
void ibs_sampler_save(const IbsSampler *sampler, Buffer *out);
int ibs_sampler_restore(IbsSampler *sampler, WordReader *reader);
