/*
 * All that passes between the collector and its web process.
 *
 * They talk over a SOCK_SEQPACKET pair, in messages of one size that may carry descriptors. Two pages of shared
 * memory spare most messages, and let /healthz be answered while the collector hangs.
 *
 * The web process faces the network, so the collector assumes that it has been taken over. The one message that
 * it accepts names a page. It takes no descriptor, never waits, and only passes the shared counters on.
 */
#pragma once

#include <stdatomic.h>

#include "core/host/cpu_set.h"

/* The first two are the Formats. */
typedef enum PageKind { PAGE_TEXT, PAGE_OPENMETRICS, PAGE_STATUS, N_PAGES } PageKind;

typedef enum MessageType {
    MESSAGE_START = 1, /* with the CollectorStatus and the HttpErrors */
    MESSAGE_CONFIGURE, /* with the secrets, and then every listener */
    MESSAGE_AFFINITY,  /* the status has other CPUs */
    MESSAGE_PAGE,      /* with the page, unless it could not be written */
    MESSAGE_WANT_PAGE, /* the only one that goes to the collector */
} MessageType;

typedef struct Message {
    uint32_t type, page;
    uint64_t generation; /* of the page */
} Message;

/* A message can carry 253 descriptors. */
enum { LISTENER_LIMIT = 250, MESSAGE_DESCRIPTOR_LIMIT = LISTENER_LIMIT + 1 };

/* A page is a sealed memory file that begins with this. */
typedef struct PageHeader {
    uint64_t length;     /* of the text that follows */
    uint64_t written_as; /* a PageKind: plain text may stand in for OpenMetrics */
} PageHeader;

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

/*
 * The secrets are a sealed memory file of words, as in words.h. For each of these it has a path, which is empty
 * if the settings name none, and the content. That of a password is "user:password".
 */
typedef enum SecretKind { SECRET_CERTIFICATE, SECRET_KEY, SECRET_CLIENT_CA, SECRET_TOKEN, SECRET_PASSWORD, N_SECRETS } SecretKind;

/* Never waits. */
int channel_send(int channel, const Message *message, const int *fds, size_t n_fds);

/*
 * Never waits. There is room for *n_fds descriptors, which is then set to how many came. -EPIPE at the end of the
 * channel, -EBADMSG for a message of another size, and -EMFILE for one that had to go without its descriptors.
 */
int channel_receive(int channel, Message *message, int *fds, size_t *n_fds);

/* For the collector. Anything but a request for a page that exists, without descriptors, is -EBADMSG. */
int channel_receive_request(int channel, Message *message);

/* A memory file with this content, which nobody can change any more. */
int sealed_file_new(const char *name, const void *content, size_t size);

/* Maps all of a file for reading, and sets *size. NULL on failure. */
const void *sealed_file_map(int fd, size_t *size);
