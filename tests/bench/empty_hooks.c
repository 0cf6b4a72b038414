/*
 * empty-hooks TRACEPOINT...: attaches a BPF program that does nothing to each, prints a line, and waits for
 * the end of its input. That is the least that any tool on those hooks can cost.
 */
#include <err.h>
#include <linux/bpf.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static void attach(const char *tracepoint)
{
    const struct bpf_insn return_0[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
                                         { .code = BPF_JMP | BPF_EXIT } };
    union bpf_attr load, open;

    memset(&load, 0, sizeof(load));
    load.prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT;
    load.insns = (uintptr_t)return_0;
    load.insn_cnt = sizeof(return_0) / sizeof(*return_0);
    load.license = (uintptr_t) "MIT";

    memset(&open, 0, sizeof(open));
    open.raw_tracepoint.name = (uintptr_t)tracepoint;
    open.raw_tracepoint.prog_fd = (uint32_t)syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));
    if (syscall(SYS_bpf, BPF_RAW_TRACEPOINT_OPEN, &open, sizeof(open)) < 0)
        err(1, "cannot attach to %s", tracepoint);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        attach(argv[i]);
    if (puts("attached") < 0 || fflush(stdout) != 0)
        return 1;
    while (getchar() != EOF)
        continue;
    return 0;
}
