/* What the BPF programs decide in cases that only a kernel of another configuration would show. */
#include <criterion/criterion.h>

#include "core/kernel/bpf/switches.h"
#include "core/kernel/bpf/waits.h"

/* In each case a task has the CPU for 10 ms, of which the hypervisor takes 4. */
enum { MILLISECOND = 1000000, ON_CPU = 10 * MILLISECOND, STOLEN = 4 * MILLISECOND };

Test(bpf_decisions, steal_is_taken_out_of_a_task_clock_that_has_it)
{
    cr_expect_eq(wait_running_time(ON_CPU, STOLEN, 0) + STOLEN, ON_CPU);
}

Test(bpf_decisions, steal_is_not_taken_out_again_with_paravirt_time_accounting)
{
    cr_expect_eq(wait_running_time(ON_CPU - STOLEN, STOLEN, STOLEN) + STOLEN, ON_CPU);
}

Test(bpf_decisions, steal_that_is_booked_late_still_comes_out_of_the_sum)
{
    __s64 first_run = wait_running_time(ON_CPU - MILLISECOND, 0, 0);
    __s64 second_run = wait_running_time(MILLISECOND, STOLEN, 0);

    cr_expect_eq(first_run + second_run + STOLEN, ON_CPU);
}

Test(bpf_decisions, a_steal_clock_that_steps_back_adds_no_running_time)
{
    cr_expect_eq(wait_running_time(ON_CPU, -STOLEN, 0), ON_CPU);
}

Test(bpf_decisions, a_program_that_interrupts_another_keeps_out_until_that_has_left)
{
    static SwitchState state;

    cr_assert(switch_state_enter(&state), "on_move() begins");
    cr_expect_not(switch_state_enter(&state), "settle() interrupts it");
    cr_expect_not(switch_state_enter(&state), "and being turned away has not freed the state");
    switch_state_leave(&state);
    cr_expect(switch_state_enter(&state));
}
