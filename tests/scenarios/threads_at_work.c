/*
 * threads-at-work: a process whose threads do known work when told to. It answers each line of its input:
 *
 *   start NAME CPU   starts a thread of that name on that CPU, and prints its tid
 *   touch N PAGES    has the Nth thread cause that many page faults
 *   end N            has the Nth thread exit
 *   brief N PAGES    starts N threads in turn, each of which causes that many page faults and exits
 *   fork PAGES       has a child process cause them
 *   breed            has a new thread start further ones, a thousand a second
 *   wake PAGES       ends that, has each such thread cause that many page faults, and prints their number
 */
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/scenarios/touch_pages.h"

enum { MOST_WORKERS = 4096 };

typedef struct Worker {
    pthread_t thread;
    sem_t go, done;
    size_t pages; /* 0 tells it to exit */
    pid_t tid;
} Worker;

static void *touch(void *pages)
{
    touch_pages(*(size_t *)pages);
    return NULL;
}

static void *work(void *context)
{
    Worker *worker = context;

    worker->tid = gettid();
    while (sem_post(&worker->done) == 0 && sem_wait(&worker->go) == 0 && worker->pages > 0)
        touch(&worker->pages);
    return NULL;
}

static pid_t start(Worker *worker, const char *name, size_t cpu)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    if (sem_init(&worker->go, 0, 0) || sem_init(&worker->done, 0, 0) ||
        pthread_create(&worker->thread, NULL, work, worker) || sem_wait(&worker->done) ||
        pthread_setname_np(worker->thread, name) ||
        pthread_setaffinity_np(worker->thread, sizeof(cpus), &cpus))
        errx(1, "cannot start a thread on CPU %zu", cpu);
    return worker->tid;
}

static void tell(Worker *worker, size_t pages)
{
    worker->pages = pages;
    if (sem_post(&worker->go) || (pages > 0 ? sem_wait(&worker->done) : pthread_join(worker->thread, NULL)))
        errx(1, "cannot reach a thread");
}

static void run_brief_threads(size_t n, size_t pages)
{
    for (pthread_t thread; n > 0; n--)
        if (pthread_create(&thread, NULL, touch, &pages) || pthread_join(thread, NULL))
            errx(1, "cannot run a thread");
}

static Worker litter[MOST_WORKERS];
static size_t litter_size;
static _Atomic bool is_breeding;

static void *breed(void *context)
{
    while (is_breeding && litter_size < MOST_WORKERS && usleep(1000) == 0)
        start(&litter[litter_size++], "litter", 0);
    return NULL;
}

static void start_breeding(pthread_t *breeder)
{
    is_breeding = true;
    if (pthread_create(breeder, NULL, breed, NULL))
        errx(1, "cannot start a thread");
}

static pid_t wake_litter(pthread_t breeder, size_t pages)
{
    if (atomic_exchange(&is_breeding, false) && pthread_join(breeder, NULL))
        errx(1, "cannot reach a thread");
    for (size_t i = 0; pages > 0 && i < litter_size; i++)
        tell(&litter[i], pages);
    return (pid_t)litter_size;
}

static void run_child(size_t pages)
{
    pid_t child = fork();

    if (child == 0) {
        touch(&pages);
        _exit(0);
    }
    if (child < 0 || waitpid(child, NULL, 0) < 0)
        err(1, "cannot run a child");
}

int main(void)
{
    static Worker workers[MOST_WORKERS];
    char line[128], verb[16], name[16], number[16];
    size_t n_workers = 0;
    pthread_t breeder = 0;

    setlinebuf(stdout);
    while (fgets(line, sizeof(line), stdin)) {
        int n_words = sscanf(line, "%15s %15s %15s", verb, name, number);
        size_t first = n_words > 1 ? strtoul(name, NULL, 10) : 0,
               second = n_words > 2 ? strtoul(number, NULL, 10) : 0;
        pid_t answer = 0;

        if (n_words == 3 && strcmp(verb, "start") == 0 && n_workers < MOST_WORKERS)
            answer = start(&workers[n_workers++], name, second);
        else if (n_words > 1 && (strcmp(verb, "touch") == 0 || strcmp(verb, "end") == 0) && first < n_workers)
            tell(&workers[first], second);
        else if (n_words == 3 && strcmp(verb, "brief") == 0)
            run_brief_threads(first, second);
        else if (n_words == 2 && strcmp(verb, "fork") == 0)
            run_child(first);
        else if (n_words == 1 && strcmp(verb, "breed") == 0)
            start_breeding(&breeder);
        else if (n_words == 2 && strcmp(verb, "wake") == 0)
            answer = wake_litter(breeder, first);
        else
            errx(2, "cannot make sense of %s", line);
        printf("%d\n", answer);
    }
    return 0;
}
