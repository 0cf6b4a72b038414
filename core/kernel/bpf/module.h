/* A BPF object that is built into the program, once it is loaded. Nothing else knows libbpf. */
#pragma once

#include "core/base/error.h"

typedef struct BpfModule BpfModule;

/* A map whose size is known only now. A zero leaves that part as it was compiled. */
typedef struct BpfMapSize {
    const char *name;
    size_t entries, value_size;
} BpfMapSize;

typedef struct BpfRequest {
    const char *name;      /* of the source, less its .bpf.c */
    const void *constants; /* its read-only data, which the verifier folds into the code; or NULL */
    size_t constants_size;
    const BpfMapSize *maps; /* ends in one without a name */
} BpfRequest;

/*
 * Attaches the programs that name a tracepoint. One of type raw_tp is left out where the kernel lacks its
 * tracepoint. A failure says why BPF is refused, and what would help.
 */
int bpf_module_load(BpfModule **out, const BpfRequest *request, Error *error);
void bpf_module_free(BpfModule *module);
DEFINE_CLEANUP(BpfModule *, bpf_module_free)

/* Runs a program of type iter over all that it iterates. */
int bpf_module_iterate(BpfModule *module, const char *name);

/* Takes a program off its tracepoint, where it has turned out not to be needed. */
void bpf_module_detach(BpfModule *module, const char *name);

/* Descriptors, which stay the module's. */
int bpf_module_map(const BpfModule *module, const char *name);
int bpf_module_program(const BpfModule *module, const char *name);

/* An array's values, shared with the programs for as long as the module lives; or NULL. */
void *bpf_module_share(BpfModule *module, const char *name);

/* Hands over what the programs have put in a ring buffer of 32-bit numbers. A module has one at most. */
typedef void BpfListener(void *context, uint32_t number);
int bpf_module_listen(BpfModule *module, const char *name, BpfListener *listener, void *context);
void bpf_module_dispatch(BpfModule *module);

/* For maps from one 32-bit number to another, or to a descriptor. */
int bpf_map_put(int map, uint32_t key, uint32_t value);
void bpf_map_remove(int map, uint32_t key);

/* For a hash whose keys have at most 64 bits. */
bool bpf_map_has_entries(int map);

/* Takes up to *n entries out of a hash, and sets *n to how many it took. Returns whether more may be left. */
bool bpf_map_take(int map, void *keys, void *values, uint32_t *n);

/* Runs a raw_tp program on that CPU, and returns its result. Another CPU takes one interrupt for it. */
enum { OWN_CPU = -1 };
int bpf_run_on(int program, int cpu, uint64_t argument);
