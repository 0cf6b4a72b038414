/* Does one slow job at a time on a thread of its own, so that the loop does not wait for it. */
#pragma once

#include "daemon/common/mailbox.h"

typedef struct Worker {
    Letter letter;
    Mailbox *mailbox; /* the loop's */
    void (*work)(void *context);
    void (*done)(void *context); /* on the loop */
    void *context;
    pthread_t thread;
    bool is_busy;
} Worker;

/* The thread has the capabilities and the CPUs that the caller has now. On failure neither function is
 * called. */
int worker_start(Worker *worker);
