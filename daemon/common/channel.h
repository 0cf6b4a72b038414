/*
 * All that passes between the collector and its web process.
 *
 * They talk over a SOCK_SEQPACKET pair, in messages of one size that may carry descriptors. Two pages of
 * shared memory spare most messages, and let /healthz be answered while the collector hangs.
 *
 * The web process faces the network, so the collector assumes that it has been taken over. The one message
 * that it accepts names a page. It takes no descriptor, never waits, and only passes the shared counters on.
 */
#pragma once

#include <stdatomic.h>

#include "core/host/cpu_set.h"

/* The first two are the Formats. */
typedef enum PageKind { PAGE_TEXT, PAGE_OPENMETRICS, PAGE_STATUS, N_PAGES } PageKind;

typedef enum MessageType {
    MESSAGE_START = 1, /* with the CollectorStatus, the HttpErrors, and a file for each kind of page */
    MESSAGE_CONFIGURE, /* with the secrets, and then every listener */
    MESSAGE_AFFINITY,  /* the status has other CPUs */
    MESSAGE_PAGE,      /* the page is in its file, and stays as it is until it is asked for again */
    MESSAGE_WANT_PAGE, /* the only one that goes to the collector */
} MessageType;

typedef struct Message {
    uint32_t type, page;

    /* For MESSAGE_PAGE. */
    uint64_t generation;
    uint64_t length;     /* 0 if it could not be written */
    uint64_t written_as; /* a PageKind: plain text may stand in for OpenMetrics */
} Message;

enum { START_STATUS, START_ERRORS, START_PAGES, N_START_DESCRIPTORS = START_PAGES + N_PAGES };

/* A message can carry 253 descriptors. */
enum { LISTENER_LIMIT = 250, MESSAGE_DESCRIPTOR_LIMIT = LISTENER_LIMIT + 1 };

/* Only the collector can write this. */
typedef struct CollectorStatus {
    _Atomic uint64_t generation; /* grows whenever the pages change */
    _Atomic uint64_t late_at;    /* on CLOCK_MONOTONIC: from then on, the next sample is overdue */
    CpuSet affinity;
} CollectorStatus;

/* The web process counts these. They go on from one such process to the next. */
typedef struct HttpErrors {
    _Atomic uint64_t accept, tls, auth, timeout;
} HttpErrors;

/* The secrets are a sealed memory file with a Policy, as policy.h describes it. */

/* Never waits. */
int channel_send(int channel, const Message *message, const int *fds, size_t n_fds);

/*
 * Never waits. There is room for *n_fds descriptors, which is then set to how many came. -EPIPE at the end of
 * the channel, -EBADMSG for a message of another size, and -EMFILE for one that had to go without its
 * descriptors.
 */
int channel_receive(int channel, Message *message, int *fds, size_t *n_fds);

/* For the collector. Anything but a request for a page that exists, without descriptors, is -EBADMSG. */
int channel_receive_request(int channel, Message *message);
