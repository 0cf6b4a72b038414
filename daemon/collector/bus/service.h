/* What the daemon does for its clients on the bus. The files of this folder know it only by this. */
#pragma once

#include <sys/types.h>

#include "core/base/error.h"
#include "core/frame/frame.h"
#include "daemon/common/mailbox.h"

/* Something that takes a new plan, and so is answered later. */
typedef struct BusRequest {
    enum { REQUEST_RELOAD, REQUEST_WATCH } kind;
    pid_t pid;
    Strings metrics;

    int result; /* of a watch, as watches_add() gives it */
    Error error;
    STAILQ_ENTRY(BusRequest) link; /* for the service */

    Letter answer;
    Mailbox *mailbox; /* that the answer goes through; NULL if the bus runs on the service's loop */
} BusRequest;

/* The request is the service's no longer. */
static inline void bus_request_finish(BusRequest *request, int result, const Error *error)
{
    request->result = result;
    request->error = *error;
    if (request->mailbox)
        mailbox_post(request->mailbox, &request->answer);
    else
        request->answer.open(&request->answer);
}

typedef struct BusService {
    /* Gives a reference. */
    int (*get_frame)(void *context, const FrameRequest *request, Frame **out);
    void (*reset)(void *context);

    /* Whenever a lease begins or ends. The reason is the oldest lease's, or NULL if there is none.
     * `ends_at` is when the last one runs out, or 0 if that depends on its holder. */
    void (*set_paused)(void *context, const char *reason, uint64_t ends_at);

    /* False if the process is not watched. */
    bool (*unwatch)(void *context, pid_t pid);

    void (*submit)(void *context, BusRequest *request);
    void *context;
} BusService;
