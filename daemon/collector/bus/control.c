/* The methods that change something. */
#include "daemon/collector/bus/interface.h"
#include "daemon/common/bus_names.h"

enum { WATCH_METRIC_LIMIT = 256, PENDING_LIMIT = 64 };

/* A call that the service is working on. */
typedef struct PendingCall {
    BusRequest request;
    LIST_ENTRY(PendingCall) link;
    BusObject *object;
    sd_bus_message *call;
    Arena arena;
} PendingCall;

static void pending_call_free(PendingCall *pending)
{
    LIST_REMOVE(pending, link);
    pending->object->n_pending--;
    sd_bus_message_unref(pending->call);
    arena_done(&pending->arena);
    free(pending);
}

DEFINE_CLEANUP(PendingCall *, pending_call_free)

void bus_drop_requests(BusObject *object)
{
    for (PendingCall *pending = LIST_FIRST(&object->pending), *next; pending; pending = next) {
        next = LIST_NEXT(pending, link);
        pending_call_free(pending);
    }
}

static const char *watch_error_name(int code)
{
    switch (code) {
    case -ESRCH:
        return BUS_ERROR("NoSuchProcess");
    case -EINVAL:
        return BUS_ERROR("InvalidArgument");
    case -ENOENT:
        return BUS_ERROR("UnknownMetric");
    case -EMFILE:
    case -ENFILE:
        return BUS_ERROR("Limit");
    default:
        return BUS_ERROR("NotCounted");
    }
}

static void on_answer(Letter *letter)
{
    CLEANUP(pending_call_freep) PendingCall *pending = CONTAINER_OF(letter, PendingCall, request.answer);
    CLEANUP(sd_bus_error_free) sd_bus_error error = SD_BUS_ERROR_NULL;
    const BusRequest *request = &pending->request;
    int r = request->result;

    if (r >= 0)
        r = sd_bus_reply_method_return(pending->call, "");
    else if (request->kind == REQUEST_RELOAD)
        bus_fail(&error, BUS_ERROR("BadSettings"), "%s", error_message(&request->error, r));
    else
        bus_fail(&error, watch_error_name(r), "%s", error_message(&request->error, r));
    if (r < 0)
        sd_bus_reply_method_errno(pending->call, r, &error);
}

static int pending_call_new(PendingCall **out, sd_bus_message *call, BusObject *object, sd_bus_error *error)
{
    int r = bus_authorize(call, error);
    if (r < 0)
        return r;
    if (object->n_pending == PENDING_LIMIT)
        return bus_fail(error, BUS_ERROR("Limit"), "%d reloads and watches are waiting already",
                        PENDING_LIMIT);

    PendingCall *pending = *out = malloc(sizeof(*pending));
    if (!pending)
        return -ENOMEM;
    *pending =
        (PendingCall){ .request.answer.open = on_answer, .object = object, .call = sd_bus_message_ref(call) };
    LIST_INSERT_HEAD(&object->pending, pending, link);
    object->n_pending++;
    return 0;
}

/* Takes the call. */
static int submit(PendingCall *pending)
{
    const BusService *service = &pending->object->service;

    service->submit(service->context, &pending->request);
    return 1;
}

int method_reload(sd_bus_message *call, void *object, sd_bus_error *error)
{
    PendingCall *pending = NULL;

    int r = pending_call_new(&pending, call, object, error);
    if (!pending)
        return r;
    pending->request.kind = REQUEST_RELOAD;
    return submit(pending);
}

int method_reset(sd_bus_message *call, void *context, sd_bus_error *error)
{
    BusObject *object = context;

    int r = bus_authorize(call, error);
    if (r < 0)
        return r;
    object->service.reset(object->service.context);
    return sd_bus_reply_method_return(call, "");
}

int method_pause(sd_bus_message *call, void *context, sd_bus_error *error)
{
    BusObject *object = context;
    uint64_t timeout_usec;
    const char *reason;

    int r = bus_authorize(call, error);
    if (r >= 0)
        r = sd_bus_message_read(call, "st", &reason, &timeout_usec);
    if (r >= 0)
        r = leases_take(&object->leases, call, reason, timeout_usec);
    if (r == -ENOSPC)
        return bus_fail(error, BUS_ERROR("Limit"), "there are %d pauses already", LEASE_LIMIT);
    return r < 0 ? r : sd_bus_reply_method_return(call, "");
}

int method_resume(sd_bus_message *call, void *context, sd_bus_error *error)
{
    BusObject *object = context;

    int r = bus_authorize(call, error);
    if (r < 0)
        return r;
    leases_release(&object->leases, call);
    return sd_bus_reply_method_return(call, "");
}

/* The names are the call's. */
static int read_names(sd_bus_message *call, Arena *arena, Strings *names, sd_bus_error *error)
{
    const char *name;

    int r = sd_bus_message_enter_container(call, 'a', "s");
    while (r >= 0 && (r = sd_bus_message_read(call, "s", &name)) > 0) {
        if (names->n == WATCH_METRIC_LIMIT)
            return bus_fail(error, BUS_ERROR("Limit"), "a watch takes at most %d names", WATCH_METRIC_LIMIT);
        if (!*name || strlen(name) > NAME_MAX)
            return bus_fail(error, BUS_ERROR("InvalidArgument"), "a metric's name has 1 to %d bytes",
                            NAME_MAX);
        r = array_push(arena, names, name);
    }
    return r;
}

int method_watch(sd_bus_message *call, void *object, sd_bus_error *error)
{
    CLEANUP(pending_call_freep) PendingCall *pending = NULL;

    int r = pending_call_new(&pending, call, object, error);
    if (!pending)
        return r;

    BusRequest *request = &pending->request;
    request->kind = REQUEST_WATCH;
    r = sd_bus_message_read(call, "i", &request->pid);
    if (r >= 0)
        r = read_names(call, &pending->arena, &request->metrics, error);
    if (r < 0)
        return r;
    if (request->pid <= 0)
        return bus_fail(error, BUS_ERROR("InvalidArgument"), "%d is not a pid", request->pid);
    return submit(STEAL(pending));
}

int method_unwatch(sd_bus_message *call, void *context, sd_bus_error *error)
{
    BusObject *object = context;
    int32_t pid;

    int r = bus_authorize(call, error);
    if (r >= 0)
        r = sd_bus_message_read(call, "i", &pid);
    if (r < 0)
        return r;
    if (!object->service.unwatch(object->service.context, pid))
        return bus_fail(error, BUS_ERROR("NotCounted"), "process %d is not being watched", pid);
    return sd_bus_reply_method_return(call, "");
}
