/* What the daemon does for its clients on the bus. The files of this folder know it only by this. */
#pragma once

#include <sys/types.h>

#include "core/meter/frame.h"
#include "exporter/series.h"

typedef struct BusService {
    /* Gives a reference. */
    int (*get_frame)(void *context, const FrameRequest *request, Frame **out);
    int (*reload)(void *context, Error *error);
    void (*reset)(void *context);

    /* Whenever a lease begins or ends. The reason is the oldest lease's, or NULL if there is none. */
    void (*set_paused)(void *context, const char *reason);

    /* As watches_add() and watches_remove(). */
    int (*watch)(void *context, pid_t pid, const Strings *metrics, Error *error);
    bool (*unwatch)(void *context, pid_t pid);

    void *context;
    SeriesCache *series;
} BusService;
