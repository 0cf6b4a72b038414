/* One kind of sample, on one CPU. */
#pragma once

#include "core/ibs/tally.h"
#include "core/kernel/ring.h"

typedef struct IbsStream {
    Ring ring;
    IbsKind kind;
    IbsModel model;
    IbsTally *tally;
} IbsStream;

/* Takes all that is in the ring into the tally. */
void ibs_stream_drain(IbsStream *stream);
