/* For a build without clang or libbpf. No module can be loaded, so the rest is never reached. */
#include "core/kernel/bpf/module.h"

int bpf_module_load(BpfModule **out, const BpfRequest *request, Error *error)
{
    return error_set(error, -ENOSYS, "this build has no BPF support, which takes clang and libbpf");
}

void bpf_module_free(BpfModule *module)
{
}

void bpf_module_detach(BpfModule *module, const char *name)
{
}

int bpf_module_iterate(BpfModule *module, const char *name)
{
    return -ENOSYS;
}

int bpf_module_map(const BpfModule *module, const char *name)
{
    return -ENOSYS;
}

int bpf_module_program(const BpfModule *module, const char *name)
{
    return -ENOSYS;
}

void *bpf_module_share(BpfModule *module, const char *name)
{
    return NULL;
}

int bpf_module_listen(BpfModule *module, const char *name, BpfListener *listener, void *context)
{
    return -ENOSYS;
}

void bpf_module_dispatch(BpfModule *module)
{
}

int bpf_map_put(int map, uint32_t key, uint32_t value)
{
    return -ENOSYS;
}

void bpf_map_remove(int map, uint32_t key)
{
}

bool bpf_map_has_entries(int map)
{
    return false;
}

bool bpf_map_take(int map, void *keys, void *values, uint32_t *n)
{
    *n = 0;
    return false;
}

int bpf_run_on(int program, int cpu, uint64_t argument)
{
    return -ENOSYS;
}
