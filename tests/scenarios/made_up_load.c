/*
 * made-up-load UNIFIED CPU <STEPS: runs the tasks and quotas of a host from harness/made_up.py, and prints
 * the kernel's books of them. UNIFIED is a folder of cgroup2, and CPU its twin with the cpu controller. They
 * are the same on a host without version 1. The cgroups below them exist already. The steps are:
 *
 *   task CGROUP KIND CPU WAVE   starts one that sleeps until its wave goes. CPU -1 is any
 *   go WAVE
 *   sleep MILLISECONDS
 *   quota CGROUP QUOTA PERIOD   in microseconds; -1 is no quota
 *   books CGROUP                prints "cgroup CGROUP USAGE PRESSURE THROTTLED THROTTLED_LOCAL"
 *   stop                        prints "task WAITED" for each, with its children, once all are asleep
 *
 * Times that it prints are seconds, and nan where the kernel has no such figure.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MOST_TASKS = 1024, MOST_CHILDREN = 200, N_WAVES = 2, MOST_WORDS = 5 };

typedef struct Task {
    pid_t pid, children[MOST_CHILDREN];
    int n_children;
    double waited_before; /* it joined its cgroup */
    bool is_spinner;
    bool is_over, is_done; /* it has been told to stop, and it has */
} Task;

static volatile struct {
    Task tasks[MOST_TASKS];
} * shared;

static const char *unified, *cpu_folder;
static int gates[N_WAVES][2], n_tasks;

static bool is_version_1(void)
{
    return strcmp(unified, cpu_folder) != 0;
}

static int number(const char *word)
{
    return (int)strtol(word, NULL, 10);
}

static int open_file(const char *folder, const char *name, const char *file, int flags)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s/%s", folder, name, file);
    return open(path, flags | O_CLOEXEC);
}

static void write_file(const char *folder, const char *name, const char *file, const char *text)
{
    int fd = open_file(folder, name, file, O_WRONLY);

    if (fd < 0 || write(fd, text, strlen(text)) < 0)
        err(1, "writing %s to %s of %s", text, file, name);
    close(fd);
}

/* What follows the key, or "nan". It lasts until the next call. */
static const char *read_after(const char *folder, const char *name, const char *file, const char *key)
{
    static char text[4096];
    int fd = open_file(folder, name, file, O_RDONLY);
    if (fd < 0)
        return "nan";

    ssize_t length = read(fd, text, sizeof(text) - 1);
    close(fd);
    text[length < 0 ? 0 : length] = '\0';
    const char *found = strstr(text, key);
    return found ? found + strlen(key) : "nan";
}

static const char *read_of_task(pid_t pid, const char *file, const char *key)
{
    char name[16];

    snprintf(name, sizeof(name), "%d", pid);
    return read_after("/proc", name, file, key);
}

static double waited(pid_t pid)
{
    return strtod(read_of_task(pid, "schedstat", " "), NULL) / 1e9;
}

static void wait_until_asleep(pid_t pid)
{
    while (read_of_task(pid, "stat", ") ")[0] != 'S')
        usleep(1000);
}

static long cpu_microseconds(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static void work(const volatile Task *task, long microseconds)
{
    long end = cpu_microseconds() + microseconds;

    while (!task->is_over && cpu_microseconds() < end)
        for (volatile int i = 0; i < 5000; i++)
            continue;
}

/* The child stays a zombie, so that its books can be read when they are complete. */
static void run_child(volatile Task *task, long microseconds)
{
    siginfo_t info;
    pid_t pid = fork();

    if (pid < 0)
        err(1, "fork");
    if (pid == 0) {
        work(task, microseconds);
        _exit(0);
    }
    task->children[task->n_children++] = pid;
    waitid(P_PID, (id_t)pid, &info, WEXITED | WNOWAIT);
}

static _Noreturn void run_task(volatile Task *task, const char *kind, int gate, unsigned seed)
{
    char nothing;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int wave = 0; wave < N_WAVES; wave++)
        close(gates[wave][1]);
    if (read(gate, &nothing, 1) != 0)
        err(1, "read");

    while (!task->is_over) {
        if (strcmp(kind, "sleeper") == 0) {
            usleep((unsigned)rand_r(&seed) % 30000);
            work(task, rand_r(&seed) % 1000);
        } else if (strcmp(kind, "forker") == 0 && task->n_children < MOST_CHILDREN) {
            run_child(task, rand_r(&seed) % 5000);
        }
    }
    task->is_done = true;
    for (;;)
        pause();
}

static void add_task(const char *cgroup, const char *kind, int cpu, int wave)
{
    if (n_tasks == MOST_TASKS)
        errx(2, "too many tasks");
    volatile Task *task = &shared->tasks[n_tasks++];
    char digits[16];

    pid_t pid = fork();
    if (pid < 0)
        err(1, "fork");
    if (pid == 0)
        run_task(task, kind, gates[wave][0], (unsigned)n_tasks);
    task->pid = pid;
    task->is_spinner = strcmp(kind, "spinner") == 0;

    if (cpu >= 0) {
        cpu_set_t cpus;

        CPU_ZERO(&cpus);
        CPU_SET((size_t)cpu, &cpus);
        if (sched_setaffinity(pid, sizeof(cpus), &cpus) < 0)
            err(1, "CPU %d", cpu);
    }
    wait_until_asleep(pid);
    snprintf(digits, sizeof(digits), "%d", pid);
    write_file(unified, cgroup, "cgroup.procs", digits);
    if (is_version_1())
        write_file(cpu_folder, cgroup, "cgroup.procs", digits);
    task->waited_before = waited(pid);
}

static void set_quota(const char *cgroup, const char *quota, const char *period)
{
    char text[64];

    if (is_version_1()) {
        write_file(cpu_folder, cgroup, "cpu.cfs_period_us", period);
        write_file(cpu_folder, cgroup, "cpu.cfs_quota_us", quota);
        return;
    }
    snprintf(text, sizeof(text), "%s %s", number(quota) < 0 ? "max" : quota, period);
    write_file(cpu_folder, cgroup, "cpu.max", text);
}

static double throttled(const char *cgroup, const char *file)
{
    if (is_version_1())
        return strtod(read_after(cpu_folder, cgroup, file, "throttled_time "), NULL) / 1e9;
    return strtod(read_after(cpu_folder, cgroup, file, "throttled_usec "), NULL) / 1e6;
}

static void print_books(const char *cgroup)
{
    double usage = strtod(read_after(unified, cgroup, "cpu.stat", "usage_usec "), NULL) / 1e6;
    double pressure = strtod(read_after(unified, cgroup, "cpu.pressure", "total="), NULL) / 1e6;

    printf("cgroup %s %f %f %f %f\n", cgroup, usage, pressure, throttled(cgroup, "cpu.stat"),
           throttled(cgroup, "cpu.stat.local"));
}

static void stop_tasks(bool spinners)
{
    for (int i = 0; i < n_tasks; i++)
        if (shared->tasks[i].is_spinner == spinners)
            shared->tasks[i].is_over = true;
    for (int i = 0; i < n_tasks; i++) {
        if (!shared->tasks[i].is_over)
            continue;
        while (!shared->tasks[i].is_done)
            usleep(1000);
        wait_until_asleep(shared->tasks[i].pid);
    }
}

/* Spinners stop last, so that they have waited behind all that the others on their CPU have run. */
static void stop(void)
{
    stop_tasks(false);
    stop_tasks(true);
    for (int i = 0; i < n_tasks; i++) {
        volatile Task *task = &shared->tasks[i];
        double sum = waited(task->pid) - task->waited_before;

        for (int child = 0; child < task->n_children; child++)
            sum += waited(task->children[child]);
        printf("task %f\n", sum);
    }
}

/* A task would run and wait a little more as it dies, so it leaves its cgroup first. */
static void end_tasks(void)
{
    char digits[16];

    for (int i = 0; i < n_tasks; i++) {
        snprintf(digits, sizeof(digits), "%d", shared->tasks[i].pid);
        write_file(unified, "..", "cgroup.procs", digits);
    }
    for (int i = 0; i < n_tasks; i++)
        kill(shared->tasks[i].pid, SIGKILL);
    while (wait(NULL) > 0)
        continue;
}

static void take_step(char *line)
{
    const char *words[MOST_WORDS];

    for (int i = 0; i < MOST_WORDS; i++)
        words[i] = strsep(&line, " \n") ?: "";

    if (strcmp(words[0], "task") == 0)
        add_task(words[1], words[2], number(words[3]), number(words[4]));
    else if (strcmp(words[0], "go") == 0)
        close(gates[number(words[1])][1]);
    else if (strcmp(words[0], "sleep") == 0)
        usleep(1000 * (unsigned)number(words[1]));
    else if (strcmp(words[0], "quota") == 0)
        set_quota(words[1], words[2], words[3]);
    else if (strcmp(words[0], "books") == 0)
        print_books(words[1]);
    else if (strcmp(words[0], "stop") == 0)
        stop();
    else
        errx(2, "there is no step '%s'", words[0]);
}

int main(int argc, char **argv)
{
    char line[PATH_MAX];

    if (argc != 3)
        errx(2, "usage: made-up-load UNIFIED CPU <STEPS");
    unified = argv[1];
    cpu_folder = argv[2];
    shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        err(1, "cannot begin");
    for (int wave = 0; wave < N_WAVES; wave++)
        if (pipe(gates[wave]) < 0)
            err(1, "pipe");

    while (fgets(line, sizeof(line), stdin))
        take_step(line);
    end_tasks();
    return 0;
}
