#include "daemon/collector/worker.h"

static void on_finished(Letter *letter)
{
    Worker *worker = CONTAINER_OF(letter, Worker, letter);

    pthread_join(worker->thread, NULL);
    worker->is_busy = false;
    worker->done(worker->context);
}

static void *run(void *context)
{
    Worker *worker = context;

    worker->work(worker->context);
    mailbox_post(worker->mailbox, &worker->letter);
    return NULL;
}

int worker_start(Worker *worker)
{
    assert(!worker->is_busy);
    worker->letter.open = on_finished;
    worker->is_busy = pthread_create(&worker->thread, NULL, run, worker) == 0;
    return worker->is_busy ? 0 : -ENOMEM;
}
