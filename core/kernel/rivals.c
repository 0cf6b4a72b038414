#include "core/kernel/rivals.h"

#include "core/base/file.h"
#include "core/kernel/bpf/module.h"

struct Rivals {
    BpfModule *module;
    bool have_arrived;
};

static void on_arrival(void *context, uint32_t number)
{
    ((Rivals *)context)->have_arrived = true;
}

int rivals_new(Rivals **out, Error *error)
{
    const BpfMapSize maps[] = { { "arrivals", (size_t)sysconf(_SC_PAGESIZE), 0 }, { 0 } };

    if (file_look_up("/sys/bus/event_source/devices/kprobe") == -ENOENT)
        return error_set(error, -EOPNOTSUPP, "this kernel has no kprobes");

    CLEANUP(rivals_freep) Rivals *rivals = calloc(1, sizeof(*rivals));
    if (!rivals)
        return error_set(error, -ENOMEM, "there is no memory for BPF");
    int r = bpf_module_load(&rivals->module, &(BpfRequest){ .name = "rivals", .maps = maps }, error);
    if (r < 0)
        return r;
    if (bpf_module_listen(rivals->module, "arrivals", on_arrival, rivals) < 0)
        return error_set(error, -ENOMEM, "cannot share memory with the BPF program: %m");
    *out = STEAL(rivals);
    return 0;
}

void rivals_free(Rivals *rivals)
{
    if (rivals)
        bpf_module_free(rivals->module);
    free(rivals);
}

int rivals_descriptor(const Rivals *rivals)
{
    return bpf_module_map(rivals->module, "arrivals");
}

bool rivals_have_arrived(Rivals *rivals)
{
    rivals->have_arrived = false;
    bpf_module_dispatch(rivals->module);
    return rivals->have_arrived;
}

bool rivals_are_counting(const Rivals *rivals)
{
    return bpf_map_has_entries(bpf_module_map(rivals->module, "rivals"));
}
