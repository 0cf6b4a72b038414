/*
 * stepped-load COUNTER N STEP... [/ N STEP...]...: groups of N threads, each of which repeats its steps until
 * the program is ended. It reports its speed by the 64-bit number in the file COUNTER, which `done`
 * increases. Times are in microseconds. An ADDRESS is a port on loopback, or the path of a socket.
 *
 *   spin=TIME, sleep=TIME     Uses that much CPU time, or sleeps
 *   loop=N                    Goes round an empty loop that often
 *   park                      Waits for a condition that never comes
 *   lock, unlock              The one mutex
 *   wrlock, rwunlock          The one read-write lock
 *   meet                      Waits until all threads of the program are here
 *   post, take                Adds a job to the one queue, or waits for one
 *   flock=FILE, lockf=FILE    Takes that kind of lock on it
 *   release                   Lets go of that
 *   sync=FILE                 Writes a page, and waits until that is on the disk
 *   read=FILE, stream=FILE    Reads a page at random, or 4 MB, past the page cache
 *   aread=FILE                Reads a page with asynchronous I/O
 *   touch=FILE                Touches a mapped page at random
 *   heap=MEGABYTES            Writes to a page of that much memory at random
 *   write=FIFO, drain=FIFO    Writes or reads a page
 *   ask=ADDRESS               Sends a byte, and reads one back. poll=ADDRESS and epoll=ADDRESS wait in those
 *   hear=ADDRESS, answer      Reads a byte from this thread's client, and sends one
 *   flood=PORT                Sends datagrams that nobody reads
 *   fork, fault, call         Starts a process, has page faults, or makes system calls
 *   hugefault                 Has a fault on a huge page
 *   done                      Counts a piece of work
 *   exit                      Ends the program
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <netinet/udp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/scenarios/touch_pages.h"

enum { PAGE = 4096, LARGE_READ = 4 << 20, MOST_STEPS = 16, MOST_THREADS = 8192, STACK_SIZE = 128 << 10 };

typedef struct Thread Thread;

/* Each thread has its own copy, and opens what it needs the first time. */
typedef struct Step {
    void (*take)(Thread *thread, struct Step *step);
    const char *argument;
    int fd, epoll_fd; /* 0 until they are open */
    off_t size;
    char *memory;
    aio_context_t context;
} Step;

struct Thread {
    Step steps[MOST_STEPS];
    size_t n_steps;
    Step *locked;
    unsigned seed;
    int client;
};

static _Atomic uint64_t *counter;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER, queue_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t barrier;
static sem_t jobs;

static long must(long result, const char *what)
{
    if (result < 0)
        err(1, "%s", what);
    return result;
}

static long number_of(const Step *step)
{
    return strtol(step->argument, NULL, 10);
}

static int open_once(Step *step, int flags)
{
    if (step->fd != 0)
        return step->fd;
    step->fd = (int)must(open(step->argument, flags, 0600), step->argument);
    step->size = lseek(step->fd, 0, SEEK_END);
    step->memory = aligned_alloc(PAGE, LARGE_READ);
    return step->fd;
}

static off_t random_offset(Thread *thread, const Step *step, off_t length)
{
    return rand_r(&thread->seed) % (step->size / length) * length;
}

static long cpu_time(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void do_loops(long n)
{
    for (volatile long i = 0; i < n; i++)
        continue;
}

static void spin(Thread *thread, Step *step)
{
    for (long end = cpu_time() + number_of(step); cpu_time() < end;)
        do_loops(20000);
}

/* Unlike spin(), it gets slower if the kernel books interrupts as the thread's time. */
static void loop(Thread *thread, Step *step)
{
    do_loops(number_of(step));
}

static void doze(Thread *thread, Step *step)
{
    usleep((useconds_t)number_of(step));
}

static void park(Thread *thread, Step *step)
{
    pthread_mutex_lock(&queue_mutex);
    for (;;)
        pthread_cond_wait(&never, &queue_mutex);
}

static void lock(Thread *thread, Step *step)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(Thread *thread, Step *step)
{
    pthread_mutex_unlock(&mutex);
}

static void lock_for_writing(Thread *thread, Step *step)
{
    pthread_rwlock_wrlock(&rwlock);
}

static void unlock_rwlock(Thread *thread, Step *step)
{
    pthread_rwlock_unlock(&rwlock);
}

static void meet(Thread *thread, Step *step)
{
    pthread_barrier_wait(&barrier);
}

static void post(Thread *thread, Step *step)
{
    sem_post(&jobs);
}

static void take(Thread *thread, Step *step)
{
    sem_wait(&jobs);
}

static void take_flock(Thread *thread, Step *step)
{
    must(flock(open_once(step, O_RDWR | O_CREAT), LOCK_EX), "flock");
    thread->locked = step;
}

static void take_lockf(Thread *thread, Step *step)
{
    must(lockf(open_once(step, O_RDWR | O_CREAT), F_LOCK, 0), "lockf");
    thread->locked = step;
}

static void release(Thread *thread, Step *step)
{
    int fd = thread->locked->fd;

    must(thread->locked->take == take_flock ? flock(fd, LOCK_UN) : lockf(fd, F_ULOCK, 0), "unlocking");
}

static void sync_page(Thread *thread, Step *step)
{
    int fd = open_once(step, O_RDWR | O_CREAT);

    must(pwrite(fd, step->memory, PAGE, 0), "pwrite");
    must(fsync(fd), "fsync");
}

static void read_page(Thread *thread, Step *step)
{
    int fd = open_once(step, O_RDONLY | O_DIRECT);

    must(pread(fd, step->memory, PAGE, random_offset(thread, step, PAGE)), "pread");
}

static void stream(Thread *thread, Step *step)
{
    int fd = open_once(step, O_RDONLY | O_DIRECT);

    must(pread(fd, step->memory, LARGE_READ, random_offset(thread, step, LARGE_READ)), "pread");
}

static void read_asynchronously(Thread *thread, Step *step)
{
    struct iocb request = { .aio_fildes = (uint32_t)open_once(step, O_RDONLY | O_DIRECT),
                            .aio_nbytes = PAGE };
    struct iocb *requests = &request;
    struct io_event event;

    if (step->context == 0)
        must(syscall(SYS_io_setup, 1, &step->context), "io_setup");
    request.aio_buf = (uintptr_t)step->memory;
    request.aio_offset = random_offset(thread, step, PAGE);
    must(syscall(SYS_io_submit, step->context, 1, &requests), "io_submit");
    must(syscall(SYS_io_getevents, step->context, 1, 1, &event, NULL), "io_getevents");
}

static void touch(Thread *thread, Step *step)
{
    if (step->fd == 0) {
        int fd = open_once(step, O_RDONLY);

        free(step->memory);
        step->memory = mmap(NULL, (size_t)step->size, PROT_READ, MAP_SHARED, fd, 0);
        must(madvise(step->memory, (size_t)step->size, MADV_RANDOM), "mmap");
    }
    (void)*(volatile char *)(step->memory + random_offset(thread, step, PAGE));
}

static void write_heap(Thread *thread, Step *step)
{
    if (!step->memory) {
        step->size = number_of(step) << 20;
        step->memory = malloc((size_t)step->size);
    }
    *(volatile char *)(step->memory + random_offset(thread, step, PAGE)) = 1;
}

static void write_pipe(Thread *thread, Step *step)
{
    int fd = open_once(step, O_RDWR);

    must(write(fd, step->memory, PAGE), "write");
}

static void drain_pipe(Thread *thread, Step *step)
{
    int fd = open_once(step, O_RDWR);

    must(read(fd, step->memory, PAGE), "read");
}

/* Makes a socket for the step's address, and has it connected or bound. */
static int open_socket(const Step *step, int type, int (*attach)(int, const struct sockaddr *, socklen_t))
{
    struct sockaddr_in port = {
        AF_INET, htons((uint16_t)number_of(step)), { htonl(INADDR_LOOPBACK) }, { 0 }
    };
    struct sockaddr_un path = { .sun_family = AF_UNIX };
    int is_path = *step->argument == '/';
    int fd = (int)must(socket(is_path ? AF_UNIX : AF_INET, type, 0), "socket");

    snprintf(path.sun_path, sizeof(path.sun_path), "%s", step->argument);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));

    /* The server may have been started at the same moment. */
    while (attach(fd, is_path ? (struct sockaddr *)&path : (struct sockaddr *)&port,
                  is_path ? sizeof(path) : sizeof(port)) < 0)
        usleep(10000);
    return fd;
}

static int call_up(int fd, const struct sockaddr *address, socklen_t size)
{
    return connect(fd, address, size);
}

static int take_calls(int fd, const struct sockaddr *address, socklen_t size)
{
    return (int)must(bind(fd, address, size), "bind");
}

/* The other end goes when the test is over. */
static void receive_byte(int fd)
{
    char byte;

    if (read(fd, &byte, 1) != 1)
        pause();
}

static void send_request(Step *step)
{
    if (step->fd == 0)
        step->fd = open_socket(step, SOCK_STREAM, call_up);
    send(step->fd, "?", 1, MSG_NOSIGNAL);
}

static void ask(Thread *thread, Step *step)
{
    send_request(step);
    receive_byte(step->fd);
}

static void ask_with_poll(Thread *thread, Step *step)
{
    send_request(step);
    poll(&(struct pollfd){ step->fd, POLLIN, 0 }, 1, -1);
    receive_byte(step->fd);
}

static void ask_with_epoll(Thread *thread, Step *step)
{
    struct epoll_event event = { .events = EPOLLIN };

    send_request(step);
    if (step->epoll_fd == 0) {
        step->epoll_fd = (int)must(epoll_create1(0), "epoll_create1");
        must(epoll_ctl(step->epoll_fd, EPOLL_CTL_ADD, step->fd, &event), "epoll_ctl");
    }
    epoll_wait(step->epoll_fd, &event, 1, -1);
    receive_byte(step->fd);
}

static void hear(Thread *thread, Step *step)
{
    static int listener;

    if (thread->client == 0) {
        pthread_mutex_lock(&queue_mutex);
        if (listener == 0) {
            listener = open_socket(step, SOCK_STREAM, take_calls);
            must(listen(listener, SOMAXCONN), "listen");
        }
        pthread_mutex_unlock(&queue_mutex);
        thread->client = (int)must(accept(listener, NULL, NULL), "accept");
    }
    receive_byte(thread->client);
}

static void answer(Thread *thread, Step *step)
{
    send(thread->client, "!", 1, MSG_NOSIGNAL);
}

static void flood(Thread *thread, Step *step)
{
    static const char bytes[64];

    /* The kernel cuts it into a datagram for each byte only as it receives it, which is most of the work. */
    if (step->fd == 0) {
        open_socket(step, SOCK_DGRAM, take_calls);
        step->fd = open_socket(step, SOCK_DGRAM, call_up);
        must(setsockopt(step->fd, IPPROTO_UDP, UDP_SEGMENT, &(int){ 1 }, sizeof(int)), "UDP_SEGMENT");
    }
    send(step->fd, bytes, sizeof(bytes), 0);
}

static void fork_and_wait(Thread *thread, Step *step)
{
    pid_t child = (pid_t)must(fork(), "fork");

    if (child == 0)
        _exit(0);
    waitpid(child, NULL, 0);
}

static void fault(Thread *thread, Step *step)
{
    touch_pages(256);
}

static void fault_on_huge_page(Thread *thread, Step *step)
{
    enum { HUGE_PAGE = 2 << 20 };

    if (!step->memory) {
        step->memory = aligned_alloc(HUGE_PAGE, HUGE_PAGE);
        must(madvise(step->memory, HUGE_PAGE, MADV_HUGEPAGE), "madvise");
    }
    must(madvise(step->memory, HUGE_PAGE, MADV_DONTNEED), "madvise");
    *(volatile char *)step->memory = 1;
}

static void call(Thread *thread, Step *step)
{
    step->argument = "/dev/zero";

    int fd = open_once(step, O_RDONLY);
    for (int i = 0; i < 256; i++)
        must(read(fd, step->memory, PAGE), "read");
}

static void count(Thread *thread, Step *step)
{
    ++*counter;
}

static void end(Thread *thread, Step *step)
{
    _exit(0);
}

static Step parse_step(char *word)
{
    static const struct {
        const char *name;
        void (*take)(Thread *thread, Step *step);
    } steps[] = {
        { "spin", spin },
        { "loop", loop },
        { "sleep", doze },
        { "park", park },
        { "lock", lock },
        { "unlock", unlock },
        { "wrlock", lock_for_writing },
        { "rwunlock", unlock_rwlock },
        { "meet", meet },
        { "post", post },
        { "take", take },
        { "flock", take_flock },
        { "lockf", take_lockf },
        { "release", release },
        { "sync", sync_page },
        { "read", read_page },
        { "stream", stream },
        { "aread", read_asynchronously },
        { "touch", touch },
        { "heap", write_heap },
        { "write", write_pipe },
        { "drain", drain_pipe },
        { "ask", ask },
        { "poll", ask_with_poll },
        { "epoll", ask_with_epoll },
        { "hear", hear },
        { "answer", answer },
        { "flood", flood },
        { "fork", fork_and_wait },
        { "fault", fault },
        { "hugefault", fault_on_huge_page },
        { "call", call },
        { "done", count },
        { "exit", end },
    };
    const char *name = strsep(&word, "=");

    for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++)
        if (strcmp(name, steps[i].name) == 0)
            return (Step){ .take = steps[i].take, .argument = word };
    errx(2, "there is no step '%s'", name);
}

static void *run(void *context)
{
    Thread *thread = context;

    for (size_t i = 0;; i = (i + 1) % thread->n_steps)
        thread->steps[i].take(thread, &thread->steps[i]);
    return NULL;
}

int main(int argc, char **argv)
{
    static Thread threads[MOST_THREADS];
    pthread_attr_t attributes;
    unsigned n_threads = 0;

    if (argc < 4)
        errx(2, "usage: stepped-load COUNTER N STEP... [/ N STEP...]...");
    int fd = (int)must(open(argv[1], O_RDWR | O_CREAT, 0600), argv[1]);
    must(ftruncate(fd, sizeof(*counter)), argv[1]);
    counter = mmap(NULL, sizeof(*counter), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    for (int at = 2; at < argc; at++) {
        long n = strtol(argv[at++], NULL, 10);
        Thread thread = { 0 };

        for (; at < argc && strcmp(argv[at], "/") != 0 && thread.n_steps < MOST_STEPS; at++)
            thread.steps[thread.n_steps++] = parse_step(argv[at]);
        for (; n > 0 && n_threads < MOST_THREADS && thread.n_steps > 0; n--) {
            thread.seed = n_threads + (unsigned)getpid();
            threads[n_threads++] = thread;
        }
    }
    if (n_threads == 0)
        errx(2, "there are no threads with steps");

    sem_init(&jobs, 0, 0);
    pthread_barrier_init(&barrier, NULL, n_threads);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    for (unsigned i = 1; i < n_threads; i++)
        if (pthread_create(&(pthread_t){ 0 }, &attributes, run, &threads[i]) != 0)
            errx(1, "cannot start a thread");
    run(&threads[0]);
}
