/*
 * Adds up what becomes of the time of each cgroup's tasks. This file has the hooks on the scheduler, and the
 * time for which tasks want a CPU: they run, the hypervisor steals it, a quota holds them, or they wait while
 * another runs. threads.bpf.h has their sleep, and interrupts.bpf.h what interrupts take from them.
 *
 * Running and steal are the steps of the run queue's clocks, booked for the task that leaves the CPU.
 *
 * The kernel keeps each task's waiting time for schedstat. We look at that when the task comes on, when it
 * moves to another CPU, and at each sample if it is still waiting. What is new since the last look is a wait
 * that ends now, and is explained in two steps:
 *
 * 1. The part in which the task's queue was throttled goes to the quota's holder (throttling.bpf.h).
 * 2. The rest is laid over the history of who ran on that CPU (wait_history.bpf.h).
 *
 * A CPU's cache and history are written only on that CPU, by settle() and by two hooks that run with
 * interrupts off. Of those, only on_migration() can interrupt settle(), and it keeps out meanwhile.
 *
 * Functions that are not static are verified once and on their own, and so have to check their pointers.
 * Loops are unrolled, because the verifier of Linux 6.1 refuses some that the compiler has rotated. Older
 * kernels allow 512 bytes of stack for a whole chain of calls, and each probe takes some; so the probes are
 * in functions that call little else.
 */
#include <linux/bpf.h>

#include "core/kernel/bpf/interrupts.bpf.h"
#include "core/kernel/bpf/last_looks.bpf.h"
#include "core/kernel/bpf/owners.bpf.h"
#include "core/kernel/bpf/threads.bpf.h"
#include "core/kernel/bpf/throttling.bpf.h"
#include "core/kernel/bpf/wait_history.bpf.h"
#include "core/kernel/bpf/wait_sums.bpf.h"

#define MOST_QUEUED 64 /* that settle() looks at. The others are booked when they come on */
#define MOVES 256      /* a power of 2 */
#define LONGEST_TICK 10000000

char licence[] SEC("license") = "Dual MIT/GPL";

/* When a process was last moved to another cgroup, by the low bits of its pid. */
static __u64 moved_at[MOVES];

/* The root cgroup says nothing about a task, so there its name is taken too. */
static __always_inline WaitCause culprit_of(const struct task_struct *task)
{
    WaitCause culprit = { .id = owner_of(task, DIRECT) };

    if (culprit.id == ROOT_CGROUP_ID) {
        const __u64 *comm = (const __u64 *)task->comm;

        culprit.is_kernel_thread = (task->flags & KERNEL_THREAD_FLAG) != 0;
        culprit.comm[0] = comm[0];
        culprit.comm[1] = comm[1];
    }
    return culprit;
}

static __always_inline __u64 steal_clock(const struct rq *cpu)
{
    return bpf_core_field_exists(cpu->prev_steal_time) ? cpu->prev_steal_time : 0;
}

/* The steal that the kernel has kept out of its task clock. It is 0 where that clock runs on during steal. */
static __always_inline __u64 steal_left_out(const struct rq *cpu)
{
    return bpf_core_field_exists(cpu->prev_steal_time_rq) ? cpu->prev_steal_time_rq : 0;
}

/*
 * By the task clock, when the kernel stopped charging a task that leaves the CPU. The search for other work
 * on other CPUs may come after that, and counts for nobody.
 */
static __always_inline __u64 end_of_run(const WaitState *state, const struct rq *cpu,
                                        const struct task_struct *task)
{
    __u64 charged_until = task->se.exec_start;

    return charged_until >= state->task_clock && charged_until < cpu->clock_task ? charged_until
                                                                                 : cpu->clock_task;
}

/* Books the time since the last call for the one that has had the CPU. `until` is by the task clock. */
static __always_inline void book_running(WaitState *state, const struct rq *cpu, __u32 victim, __u64 until)
{
    __s64 time = time_between(state->task_clock, until), stolen = steal_clock(cpu) - state->steal_clock;

    state->task_clock = cpu->clock_task;
    state->steal_clock += stolen;
    if (victim == WAIT_IDLE)
        return;
    if (RARELY(stolen != 0)) {
        add_time(WAIT_STOLEN, victim, &(WaitCause){ 0 }, stolen);
        time = wait_running_time(time, stolen, steal_left_out(cpu));
    }
    if (RARELY(state->has_interrupts)) {
        __s64 interrupted = book_interrupts(victim);

        /* Only a kernel with IRQ_TIME_ACCOUNTING stops the task clock for them. */
        if (bpf_core_field_exists(cpu->prev_irq_time) && cpu->prev_irq_time != 0)
            time += interrupted;
    }
    add_to_cache(state, WAIT_RUNNING, victim, &(WaitCause){ 0 }, time);
}

/*
 * Takes the task's new waiting, and books what a quota explains. The caller has set the victim, the CPU and
 * the end of the wait, and has to explain what is left.
 */
static __always_inline void look_at(const struct task_struct *task, const WaitState *state, Wait *wait,
                                    Access access)
{
    LastLook *last = last_look_at(READ(access, task, pid));
    if (!last)
        return;

    __u64 time = take_new_waiting(task, last, wait->ended_at, access);
    __u64 measured = time_between(state->measured_since, wait->ended_at);
    wait->left = lesser(time, measured);
    wait->began_at = wait->ended_at - wait->left;

    __u64 clock = throttle_clock(READ(access, task, se.cfs_rq), wait->ended_at, access);
    if (RARELY(clock != 0 && (__u32)clock != last->throttle_clock))
        explain_by_quota(address_of(task), wait, clock);
    last->throttle_clock = clock;
}

/* Books the running time of the newest stint, which we find to have ended earlier than now. */
static __always_inline void book_until(WaitState *state, const struct rq *cpu, __u64 ended_at)
{
    __u32 victim = newest_stint(&state->history)->who.id;
    __u64 time = time_between(time_between(ended_at, cpu->clock), cpu->clock_task - state->task_clock);

    state->task_clock += time;
    if (victim != WAIT_IDLE)
        add_time(WAIT_RUNNING, victim, &(WaitCause){ 0 }, time);
}

/*
 * Some kernels leave sched_switch out now and then. This makes up for it, given the task that has come on
 * unseen. If the kernel does not tell when that was, the task takes the place of the last that we saw.
 */
static __always_inline void catch_up(WaitState *state, const struct rq *cpu, const struct task_struct *task,
                                     __u32 victim)
{
    const WaitStint *stint = newest_stint(&state->history);
    Wait wait = { .ended_at = task->sched_info.last_arrival, .victim = victim, .cpu = cpu->cpu };
    if (victim == WAIT_IDLE || wait.ended_at < stint->began_at || wait.ended_at > cpu->clock)
        return;

    book_until(state, cpu, wait.ended_at);
    look_at(task, state, &wait, DIRECT);
    explain_by_history(&wait);
    begin_stint(state, wait.ended_at);
}

/* The task was moved to another cgroup while it ran. Its time until then belongs to the old one. */
static __always_inline void follow_move(WaitState *state, const struct rq *cpu,
                                        const struct task_struct *task)
{
    __u64 moment = moved_at[task->tgid & (MOVES - 1)];
    __u64 began_at = newest_stint(&state->history)->began_at;

    /* The kernel announces a move only once it is done. If it has not yet, the move is going on now. */
    if (moment + LONGEST_TICK < began_at || moment > cpu->clock)
        moment = cpu->clock;
    if (moment <= began_at)
        return;
    book_until(state, cpu, moment);
    begin_stint(state, moment);
}

/* Books the running time, and returns the stint of the task that has the CPU. */
static __always_inline const WaitStint *book_stint(WaitState *state, const struct rq *cpu,
                                                   const struct task_struct *running, __u64 until)
{
    /* It may have been moved or renamed since it came on. */
    WaitCause who = culprit_of(running);

    if (RARELY(running->pid != state->thread))
        catch_up(state, cpu, running, who.id);
    else if (RARELY(who.id != newest_stint(&state->history)->who.id))
        follow_move(state, cpu, running);

    WaitStint *stint = newest_stint(&state->history);
    stint->who = who;
    book_running(state, cpu, who.id, until);
    return stint;
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
    const struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
    __u32 number = bpf_get_smp_processor_id();
    WaitState *state = measured_state(number);
    if (!state)
        return 0;

    const struct rq *cpu = next->se.cfs_rq->rq;
    const WaitStint *stint = book_stint(state, cpu, previous, end_of_run(state, cpu, previous));
    __u64 now = cpu->clock;

    WaitCause coming = culprit_of(next);
    follow_threads(state, previous, stint->who.id, next, coming.id, now, arguments[0]);
    if (coming.id != WAIT_IDLE) {
        Wait wait = { .ended_at = now, .victim = coming.id, .cpu = number };

        look_at(next, state, &wait, DIRECT);
        /* Most waits lie within the newest stint. */
        if (wait.began_at >= stint->began_at)
            add_to_cache(state, kind_of_wait_behind(&stint->who), coming.id, &stint->who, wait.left);
        else
            explain_by_history(&wait);
    }

    if (difference_between(&coming, &stint->who) != 0)
        begin_stint(state, now)->who = coming;
    state->thread = next->pid;
    return 0;
}

/* The task still belongs to the CPU on which it has waited, which need not be this one. */
SEC("tp_btf/sched_migrate_task")
int on_migration(__u64 *arguments)
{
    const struct task_struct *task = (void *)arguments[0];
    const WaitState *own = measured_state(bpf_get_smp_processor_id());
    if (!own || own->is_settling || is_asleep(task, DIRECT))
        return 0;

    const struct rq *cpu = task->se.cfs_rq->rq;
    Wait wait = { .ended_at = cpu->clock, .victim = owner_of(task, DIRECT), .cpu = cpu->cpu };
    const WaitState *state = measured_state(wait.cpu);

    /* What it has waited on a CPU that is not measured is passed over. */
    if (!state) {
        pass_over_waiting(task, wait.ended_at);
        return 0;
    }
    look_at(task, state, &wait, DIRECT);
    return explain_by_history(&wait);
}

/*
 * From Linux 6.12 a task that goes to sleep may stay on the run queue for a while. If it is moved to another
 * CPU meanwhile, schedstat takes it to be waiting from then on. So a wait that seems to have begun before the
 * wake-up is sleep so far, and is passed over.
 *
 * It may interrupt settle(), since it writes only the entry of a task that was asleep, which settle() skips.
 */
static __always_inline void pass_over_false_wait(const struct task_struct *task)
{
    __u64 now = run_queue_time(task->se.cfs_rq->rq);
    Thread *thread = known_thread(task);

    pass_over_waiting(task, now);
    if (thread)
        thread->waited = waited_until(task, now, DIRECT);
}

/* Unlike sched_wakeup, this always runs in the waker. */
SEC("tp_btf/sched_waking")
int on_waking(__u64 *arguments)
{
    const struct task_struct *task = (void *)arguments[0];

    if (RARELY(task->sched_info.last_queued != 0))
        pass_over_false_wait(task);
    follow_waking(task);
    return 0;
}

/* A run queue's clock stands still between its events, so the later of two is the nearer to now. */
SEC("tp_btf/cgroup_attach_task")
int on_move(__u64 *arguments)
{
    const struct task_struct *task = (void *)arguments[2], *mover = bpf_get_current_task_btf();
    __u64 there = task->se.cfs_rq->rq->clock, here = mover->se.cfs_rq->rq->clock;

    moved_at[task->tgid & (MOVES - 1)] = there > here ? there : here;
    return 0;
}

/* Attached only while a process is watched. The child may have the pid of a descendant that has ended. */
SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *arguments)
{
    const struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
    __s32 pid = child->tgid;

    if (constants.process == 0 || child->pid != pid)
        return 0;
    if (is_watched(address_of(parent)))
        note_descendant(pid);
    else
        bpf_map_delete_elem(&descendants, &pid);
    return 0;
}

__attribute__((noinline)) int look_at_queued(__u64 address, __u64 now)
{
    const struct task_struct *task = (void *)address;
    Wait wait = { .ended_at = now, .cpu = bpf_get_smp_processor_id() };
    const WaitState *state = measured_state(wait.cpu);

    if (!state || BPF_CORE_READ(task, sched_info.last_queued) == 0 || is_asleep(task, PROBED))
        return 0;
    wait.victim = owner_of(task, PROBED);
    look_at(task, state, &wait, PROBED);
    return explain_by_history(&wait);
}

/*
 * The list is not locked. If a task leaves it while we read, the walk goes astray. So it stops at a task of
 * another run queue.
 */
static __always_inline void look_at_queue(const struct task_struct *running, __u64 now)
{
    const struct rq *cpu = BPF_CORE_READ(running, se.cfs_rq, rq);
    const struct list_head *link = BPF_CORE_READ(cpu, cfs_tasks.next);

#pragma unroll
    for (int i = 0; i < MOST_QUEUED && link != &cpu->cfs_tasks; i++) {
        const struct task_struct *task = (void *)link - bpf_core_field_offset(running->se.group_node);

        if (BPF_CORE_READ(task, se.cfs_rq, rq) != cpu)
            break;
        look_at_queued((__u64)task, now);
        link = BPF_CORE_READ(link, next);
    }
}

static __always_inline void begin_measuring(WaitState *state, const struct rq *cpu)
{
#pragma unroll
    for (int i = 0; i < WAIT_HISTORY; i++)
        state->history.stints[i].began_at = state->coarse_history.stints[i].began_at = cpu->clock;
    state->task_clock = cpu->clock_task;
    state->steal_clock = steal_clock(cpu);
    state->measured_since = cpu->clock;
}

/* It is not inlined, to keep its stack apart from that of look_at_queue(). */
__attribute__((noinline)) int book_current_stint(void)
{
    const struct task_struct *running = bpf_get_current_task_btf();
    WaitState *state = measured_state(bpf_get_smp_processor_id());
    if (!state)
        return 0;

    const struct rq *cpu = running->se.cfs_rq->rq;
    book_stint(state, cpu, running, cpu->clock_task);
    state->thread = running->pid;
    return 0;
}

/*
 * Run on each CPU at each sample: books all up to now, and turns to the other table. On the daemon's own CPU
 * interrupts are on, and one may move a task.
 */
SEC("raw_tp")
int settle(void *context)
{
    const struct task_struct *running = bpf_get_current_task_btf();
    __u32 number = bpf_get_smp_processor_id();
    WaitState *state = bpf_map_lookup_elem(&states, &number);
    if (!state)
        return 0;

    const struct rq *cpu = running->se.cfs_rq->rq;

    state->is_settling = 1;
    barrier();
    if (state->measured_since == 0)
        begin_measuring(state, cpu);
    book_current_stint();
    look_at_queue(running, cpu->clock);

#pragma unroll
    for (__u32 line = 0; line < WAIT_CACHE; line++)
        write_back(line);
    state->table ^= 1;
    state->n_pairs = 0;
    barrier();
    state->is_settling = 0;
    return 0;
}
