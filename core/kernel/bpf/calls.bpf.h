/* The system call that a thread is in. Its registers tell that for as long as it has not returned. */
#pragma once

#include "core/kernel/bpf/wait_sums.bpf.h"

typedef struct Call {
    __u64 kind; /* a WaitCall */
    __u64 arguments[3];
    __u64 stack_pointer;
} Call;

static __always_inline const struct pt_regs___call *registers_of(const struct task_struct *task)
{
    return (void *)bpf_task_pt_regs((struct task_struct *)task);
}

/* Negative outside a call. A program of 32 bits has other numbers, so all its calls pass for unknown ones. */
static __always_inline __s64 call_number(const struct pt_regs___call *registers)
{
    enum { X86_CODE_OF_32_BITS = 0x23, ARM_MODE_OF_32_BITS = 0x10, UNKNOWN = WAIT_CALL_NUMBERS };
    enum { NO_RESULT_YET = -38 };

    /* A thread that is stopped or frozen on its way back still has the number, but a result too. */
    if (bpf_core_field_exists(registers->orig_ax) && registers->ax != (unsigned long)NO_RESULT_YET)
        return -1;
    if (bpf_core_field_exists(registers->orig_ax))
        return (__u16)registers->cs == X86_CODE_OF_32_BITS ? UNKNOWN : (__s64)registers->orig_ax;
    if (bpf_core_field_exists(registers->orig_x0))
        return registers->pstate & ARM_MODE_OF_32_BITS ? UNKNOWN : registers->syscallno;
    return UNKNOWN;
}

static __always_inline WaitCall call_of(const struct task_struct *task)
{
    if (task->flags & KERNEL_THREAD_FLAG)
        return CALL_KERNEL;

    __s64 number = call_number(registers_of(task));
    barrier_var(number);
    if (number < 0)
        return CALL_NONE;
    return number < WAIT_CALL_NUMBERS ? constants.calls[number] : CALL_OTHER;
}

static __always_inline void read_call(const struct task_struct *task, Call *call)
{
    const struct pt_regs___call *registers = registers_of(task);

    call->kind = call_of(task);
    if (bpf_core_field_exists(registers->sp))
        call->stack_pointer = registers->sp;
    if (bpf_core_field_exists(registers->orig_ax)) {
        call->arguments[0] = registers->di;
        call->arguments[1] = registers->si;
        call->arguments[2] = registers->dx;
    } else if (bpf_core_field_exists(registers->orig_x0)) {
        call->arguments[0] = registers->orig_x0;
        call->arguments[1] = registers->regs[1];
        call->arguments[2] = registers->regs[2];
    }
}
