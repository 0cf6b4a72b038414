/* Run on a CPU, it copies all of that CPU's counters into shared memory: one interrupt, for any number. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "core/kernel/bpf/collect.h"

char licence[] SEC("license") = "Dual MIT/GPL";

const volatile CollectConstants constants = { 0 };

/* By CPU and word. */
struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} counters SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(key_size, sizeof(__u32));
} cells SEC(".maps");

/* Another program that has to run on each CPU at each sample, and so shares this interrupt. */
struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
    __uint(max_entries, 1);
} tail_call SEC(".maps");

SEC("raw_tp")
int collect(void *context)
{
    __u32 cpu = bpf_get_smp_processor_id(), length = constants.length;
    Cell *cell = bpf_map_lookup_elem(&cells, &cpu);

    for (__u32 word = 2; cell && word < length && word < cell->n_words; word++) {
        __u8 kind = CELL_KINDS(cell, length)[word];

        if (kind == WORD_FIRST_COUNTER) {
            struct bpf_perf_event_value reading; /* zeros if it cannot be read */

            bpf_perf_event_read_value(&counters, cpu * length + word, &reading, sizeof(reading));
            cell->words[word - 2] = reading.enabled;
            cell->words[word - 1] = reading.running;
            cell->words[word] = reading.counter;
        } else if (kind == WORD_NEXT_COUNTER) {
            cell->words[word] = bpf_perf_event_read(&counters, cpu * length + word);
        }
    }
    bpf_tail_call(context, &tail_call, 0);
    return 0;
}
