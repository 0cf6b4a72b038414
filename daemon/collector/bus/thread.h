/*
 * Runs the bus on a thread of its own, so that sampling never waits for a client, for a large answer, or for
 * a bus that has stopped. The thread reads only frames, which never change. The service is still called on
 * the loop.
 */
#pragma once

#include "daemon/collector/bus/bus.h"
#include "daemon/common/mailbox.h"

typedef struct BusThread BusThread;

/* `mailbox` is that of the caller's loop. */
int bus_thread_new(BusThread **out, Mailbox *mailbox, const BusService *service);

/* The thread has the capabilities that the caller has now. */
int bus_thread_start(BusThread *thread);

/* After the loop has ended. False if the thread is held up, so that nothing that it uses may be freed. */
bool bus_thread_stop(BusThread *thread);
void bus_thread_free(BusThread *thread);

/*
 * As those of the Bus, but they take effect a moment later. An announcement also gives it the caller's CPUs.
 */
void bus_thread_select(BusThread *thread, BusKind kind);
void bus_thread_announce(BusThread *thread);
bool bus_thread_is_settled(const BusThread *thread);
