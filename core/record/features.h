/* What a recording says of the machine that it was made on. */
#pragma once

#include "core/base/error.h"
#include "core/record/format.h"

typedef struct RecordedHost {
    char cpuid[128]; /* empty if the recording does not say */
    bool knows_pmus, has_ibs_op, has_ibs_fetch;
    uint32_t ibs_op_type, ibs_fetch_type;
    bool zen4_extensions;
} RecordedHost;

/* Whether feature_parse() has a use for it. */
bool feature_is_wanted(uint64_t feature);

/* -EBADMSG if it is damaged, and -ENOTSUP if it rules the recording out. The host is then unchanged. */
int feature_parse(RecordedHost *host, uint64_t feature, Bytes bytes, Error *error);
