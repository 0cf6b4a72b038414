/* Names the other party of a lock, a peer or a plain sleep. */
#include <arpa/inet.h>
#include <stdio.h>
#include <sys/stat.h>

#include "core/base/text.h"
#include "core/frame/account_columns.h"
#include "core/frame/cpu_columns.h"
#include "core/source/scheduler/calls.h"
#include "core/source/scheduler/files.h"
#include "core/source/scheduler/internal.h"

/* What is known of the other party besides its cgroup: a name or an address. */
typedef struct PartyText {
    char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
} PartyText;

/* The id by which BPF would know it, or 0. */
static uint32_t find_owner(const SchedulerSource *scheduler, pid_t pid)
{
    char path[PATH_MAX], directory[2 * PATH_MAX];
    struct stat status;

    if (scheduler->process_entry && pid == scheduler->process_entry->subject.pid)
        return WAIT_PROCESS;

    /* In another namespace, BPF's pid would be some other process's. */
    if (pid <= 0 || !scheduler->has_hosts_pids || process_read_cgroup(pid, "", path) < 0)
        return 0;
    snprintf(directory, sizeof(directory), "%s%s", registry_mount(scheduler->source.registry)->directory,
             path);
    return stat(directory, &status) == 0 ? (uint32_t)status.st_ino : 0;
}

static uint32_t party_of(const SchedulerSource *scheduler, const WaitCause *cause)
{
    if (cause->id == 0 && (cause->detail & DETAIL_HAS_PID))
        return find_owner(scheduler, cause->pid);
    return cause->id;
}

static PartyText name_of_holder(const SchedulerSource *scheduler, const WaitCause *cause, uint32_t party)
{
    ThreadFacts facts = { .comm = "" };
    PartyText name = { "" };

    if (!scheduler->names_processes || party == 0)
        return name;
    if (!(cause->detail & DETAIL_HAS_PID))
        snprintf(name.text, sizeof(name.text), "%.*s", WAIT_COMM_SIZE - 1, (const char *)cause->comm);
    else if (thread_read_facts((ThreadId){ cause->pid, cause->pid }, &facts) == 0)
        snprintf(name.text, sizeof(name.text), "%s", facts.comm);
    return name;
}

static PartyText address_of_peer(const WaitCause *cause)
{
    unsigned port = cause->detail >> DETAIL_PORT_SHIFT;
    char host[INET6_ADDRSTRLEN];
    struct in6_addr address;
    PartyText text = { "" };

    if (!(cause->detail & DETAIL_HAS_ADDRESS))
        return text;
    memcpy(&address, cause->address, sizeof(address));

    bool is_version_4 = IN6_IS_ADDR_V4MAPPED(&address);
    if (is_version_4)
        inet_ntop(AF_INET, &cause->address[3], host, sizeof(host));
    else
        inet_ntop(AF_INET6, &address, host, sizeof(host));

    if (port == 0)
        snprintf(text.text, sizeof(text.text), "%s", host);
    else
        snprintf(text.text, sizeof(text.text), is_version_4 ? "%s:%u" : "[%s]:%u", host, port);
    return text;
}

static void add_lock(SchedulerSource *scheduler, const Subjects *subjects, const WaitSum *sum)
{
    static const char *const kinds[N_LOCK_KINDS] = {
        [LOCK_MUTEX] = "a mutex",
        [LOCK_FILE] = "a file lock",
        [LOCK_KERNEL] = "a lock in the kernel",
        [LOCK_REQUEST] = "a lock in the middle of a request",
    };
    Meter *meter = scheduler->source.meter;
    uint32_t party = party_of(scheduler, &sum->cause);
    PartyText name = name_of_holder(scheduler, &sum->cause, party);
    const char *kind =
        party == WAIT_UNKNOWN ? OTHER_PARTS : kinds[(sum->cause.detail & DETAIL_KIND) % N_LOCK_KINDS];

    FOR_EACH_SUBJECT(entry, subjects) {
        const char *holder = name_party(scheduler, entry, party);

        meter_add_part(meter, entry, &lock_column, holder ? &(PartKey){ { holder, name.text } } : NULL,
                       sum->amount);
        meter_add_part(meter, entry, &lock_kind_column, &(PartKey){ { kind } }, sum->amount);

        /* Most of the kernel's locks are on what a process shares, such as its memory map. */
        if (party_is_subject(holder, &entry->subject) || (sum->cause.detail & DETAIL_KIND) == LOCK_KERNEL)
            scheduler->subjects[entry->index].sums.own_lock += sum->amount;
    }
}

static void add_peer(SchedulerSource *scheduler, const Subjects *subjects, const WaitSum *sum)
{
    static const char *const kinds[N_PEER_KINDS] = {
        [PEER_REPLY] = "a reply",
        [PEER_CONNECT] = "a connection to be accepted",
        [PEER_FULL_SOCKET] = "a full socket to be read",
        [PEER_FULL_PIPE] = "a full pipe to be read",
    };
    Meter *meter = scheduler->source.meter;
    uint32_t party = party_of(scheduler, &sum->cause);
    PartyText address = address_of_peer(&sum->cause);
    const char *kind =
        party == WAIT_UNKNOWN ? OTHER_PARTS : kinds[(sum->cause.detail & DETAIL_KIND) % N_PEER_KINDS];

    FOR_EACH_SUBJECT(entry, subjects) {
        const char *peer = name_party(scheduler, entry, party);
        PartKey key = { { peer, address.text } };

        meter_add_part(meter, entry, &peer_column, peer || *address.text ? &key : NULL, sum->amount);
        meter_add_part(meter, entry, &peer_kind_column, &(PartKey){ { kind } }, sum->amount);
        if (party_is_subject(peer, &entry->subject))
            scheduler->subjects[entry->index].sums.own_peer += sum->amount;
    }
}

static void add_sleep(SchedulerSource *scheduler, const Subjects *subjects, const WaitSum *sum)
{
    const char *call = call_words(sum->cause.detail);

    FOR_EACH_SUBJECT(entry, subjects) {
        /* The host's idle threads are nobody's concern. */
        if (entry->subject.kind == SUBJECT_PLACE)
            continue;

        const char *waker = WOKEN_BY_NETWORK;
        if (sum->cause.id != WAIT_NETWORK)
            waker = name_party(scheduler, entry, sum->cause.id);
        meter_add_part(scheduler->source.meter, entry, &sleep_column, &(PartKey){ { waker, call } },
                       sum->amount);
    }
}

void sleeps_add(SchedulerSource *scheduler, const Subjects *subjects, const WaitSum *sum)
{
    if (sum->kind == WAIT_LOCK)
        add_lock(scheduler, subjects, sum);
    else if (sum->kind == WAIT_PEER)
        add_peer(scheduler, subjects, sum);
    else
        add_sleep(scheduler, subjects, sum);
}
