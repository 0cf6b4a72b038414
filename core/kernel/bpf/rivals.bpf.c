/*
 * Keeps the set of open hardware events that follow a task and are not pinned. Those are the ones that the
 * kernel starves while a CPU's groups hold the counters. The two hooks run only when an event is made or
 * freed.
 */
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <linux/ptrace.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

/* libbpf finds these fields in the running kernel. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct pmu {
    int task_ctx_nr;
};
struct hw_perf_event {
    struct task_struct *target;
};
struct perf_event {
    struct pmu *pmu;
    struct perf_event *parent;
    struct hw_perf_event hw;
    struct perf_event_attr attr;
};
#pragma clang attribute pop

enum { HARDWARE_CONTEXT = 0 };

char licence[] SEC("license") = "Dual MIT/GPL";

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 256); /* that there is one is all that matters */
    __type(key, __u64);
    __type(value, __u8);
} rivals SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} arrivals SEC(".maps");

SEC("kprobe/security_perf_event_alloc")
int BPF_KPROBE(on_alloc, struct perf_event *event)
{
    struct perf_event_attr attr;
    __u64 key = (__u64)event;
    __u32 nothing = 0;

    /* An inherited event does not outlive its parent. */
    if (BPF_CORE_READ(event, parent) || !BPF_CORE_READ(event, hw.target) ||
        BPF_CORE_READ(event, pmu, task_ctx_nr) != HARDWARE_CONTEXT ||
        bpf_core_read(&attr, PERF_ATTR_SIZE_VER0, &event->attr) < 0 || attr.pinned)
        return 0;
    bpf_map_update_elem(&rivals, &key, &nothing, BPF_ANY);
    bpf_ringbuf_output(&arrivals, &nothing, sizeof(nothing), 0);
    return 0;
}

SEC("kprobe/security_perf_event_free")
int BPF_KPROBE(on_free, struct perf_event *event)
{
    __u64 key = (__u64)event;

    bpf_map_delete_elem(&rivals, &key);
    return 0;
}
