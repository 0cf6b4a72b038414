/* Lets any thread have a function called on an event loop. Posting never waits for that loop, and never
 * fails. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>
#include <systemd/sd-event.h>

#include "core/base/macro.h"

/* A member of whatever the function needs. */
typedef struct Letter {
    void (*open)(struct Letter *letter);
    STAILQ_ENTRY(Letter) link;
    bool is_posted;
} Letter;

/* A zeroed one can be given to mailbox_done(). */
typedef struct Mailbox {
    pthread_mutex_t lock;
    STAILQ_HEAD(, Letter) letters;
    sd_event_source *bell; /* owns the next */
    int fd;
} Mailbox;

int mailbox_init(Mailbox *mailbox, sd_event *loop);
void mailbox_done(Mailbox *mailbox);

/* Letters are opened in the order of posting. One that is still waiting is not added again. */
void mailbox_post(Mailbox *mailbox, Letter *letter);

/* On the loop's thread: opens those that are waiting. The loop does that by itself while it runs. */
void mailbox_empty(Mailbox *mailbox);
