#include <linux/perf_event.h>

#include "tests/unit/fixture.h"

TestSuite(event, .init = fixture_begin, .fini = fixture_end);

static int plan_event(const char *text, Plan **plan)
{
    char json[256];

    snprintf(json, sizeof(json), "{\"events\": \"%s\"}", text);
    return rig_plan(json, plan);
}

static void expect_event(const char *text, const char *name, EventCode code)
{
    CLEANUP(plan_unrefp) Plan *plan = NULL;

    cr_assert_eq(plan_event(text, &plan), 0, "%s", rig.error.message);
    cr_assert_eq(plan->counters.n, 1, "%s: %s", text, plan->events.items[0].availability.detail);
    cr_expect_str_eq(plan->events.items[0].name, name);
    cr_expect(event_code_equal(plan->counters.items[0].codes, &code), "%s has the wrong code", text);
}

static void expect_unavailable(const char *text, Reason reason, const char *detail)
{
    CLEANUP(plan_unrefp) Plan *plan = NULL;

    cr_assert_eq(plan_event(text, &plan), 0, "%s", rig.error.message);
    cr_assert_eq(plan->events.items[0].availability.reason, reason, "%s", text);
    expect_mention(plan->events.items[0].availability.detail, detail);
}

static void expect_malformed(const char *text, const char *message)
{
    CLEANUP(plan_unrefp) Plan *plan = NULL;

    cr_expect_eq(plan_event(text, &plan), -EINVAL, "%s", text);
    expect_mention(rig.error.message, message);
}

Test(event, generic_events_have_one_name)
{
    expect_event("CPU-Cycles", "cycles", (EventCode){ PERF_TYPE_HARDWARE, 0, { 0 } });
    expect_event("cpu/branch-instructions/", "branches", (EventCode){ PERF_TYPE_HARDWARE, 0, { 4 } });
    expect_event("cs", "context-switches", (EventCode){ PERF_TYPE_SOFTWARE, 0, { 3 } });
    expect_event("L1D-write-miss", "l1-dcache-store-misses",
                 (EventCode){ PERF_TYPE_HW_CACHE, 0, { 0x10100 } });
    expect_event("LLC-loads", "llc-loads", (EventCode){ PERF_TYPE_HW_CACHE, 0, { 2 } });
}

Test(event, modifiers_exclude_what_they_do_not_name)
{
    expect_event("faults:u", "page-faults:u",
                 (EventCode){ 1, EVENT_EXCLUDE_KERNEL | EVENT_EXCLUDE_HYPERVISOR, { 2 } });
    expect_event(
        "{r1A:k}:HI", "r1a:kHI",
        (EventCode){ 4,
                     EVENT_EXCLUDE_USER | EVENT_EXCLUDE_HYPERVISOR | EVENT_EXCLUDE_GUEST | EVENT_EXCLUDE_IDLE,
                     { 0x1a } });
}

Test(event, terms_are_placed_by_the_pmus_format)
{
    expect_event("cpu/event=0x1a0,umask=2,edge/", "cpu/event=0x1a0,umask=2,edge/",
                 (EventCode){ 4, 0, { 0x1000402a0 } });
    expect_event("cpu/config=5,config1=6,name=Mine,period=9/", "mine", (EventCode){ 4, 0, { 5, 6 } });
    expect_event("mem-loads", "mem-loads", (EventCode){ 4, 0, { 0x7cd, 3 } });
    expect_event("cycles/edge/", "cycles/edge/", (EventCode){ 4, 0, { 0x4003c } });
}

Test(event, a_term_replaces_the_named_events_own)
{
    expect_event("cpu/mem-loads,umask=1/", "cpu/mem-loads,umask=1/", (EventCode){ 4, 0, { 0x1cd, 3 } });
}

Test(event, what_the_host_lacks_is_only_unavailable)
{
    expect_unavailable("mem-laods", REASON_UNKNOWN, "did you mean 'mem-loads'?");
    expect_unavailable("cpu/evnt=1/", REASON_UNKNOWN, "did you mean 'event'?");
    expect_unavailable("cpu/umask=0x100/", REASON_UNSUPPORTED, "does not fit the 8 bits");
    expect_unavailable("amd_l3/event=1/", REASON_NO_PMU, "amd_l3");
    model.open_error = -EACCES;
    fixture_write("3", "proc/sys/kernel/perf_event_paranoid");
    expect_unavailable("cycles", REASON_PERMISSION,
                       "is 3, and at that level the process needs CAP_SYS_ADMIN");
}

Test(event, values_of_sysfs_that_are_too_wide_are_not_cut_to_size)
{
    fixture_write("config:60-67", "sys/bus/event_source/devices/cpu/format/wide");
    fixture_write("4294967300", "sys/bus/event_source/devices/odd/type"); /* its low word is the core PMU's */
    expect_unavailable("cpu/wide=1/", REASON_UNSUPPORTED, "a format that is not supported");
    expect_unavailable("odd/config=1/", REASON_NO_PMU, "odd");
}

Test(event, bad_syntax_is_an_error)
{
    expect_malformed("{cycles,faults", "closing '}'");
    expect_malformed("cpu/event=1", "closing '/'");
    expect_malformed("cpu/event=zz/", "column 11");
    expect_malformed("cycles:z", "expected a modifier");
    expect_malformed("cycles,,faults", "expected an event");
    expect_malformed("cpu/event=1,name=x/,cpu/event=2,name=x/", "both named 'x'");
}

Test(event, a_tracepoint_pattern_gives_each_match)
{
    CLEANUP(plan_unrefp) Plan *plan = NULL;

    fixture_write("2", "sys/bus/event_source/devices/tracepoint/type");
    fixture_write("irq:entry\nirq:exit\nsched:switch\n", "sys/kernel/tracing/available_events");
    fixture_write("71", "sys/kernel/tracing/events/irq/entry/id");
    fixture_write("72", "sys/kernel/tracing/events/irq/exit/id");
    expect_event("irq:exit:G", "irq:exit:G", (EventCode){ 2, EVENT_EXCLUDE_HOST, { 72 } });
    expect_unavailable("sched:swich", REASON_UNKNOWN, "sched:switch");
    cr_assert_eq(plan_event("irq:e*", &plan), 0);
    cr_expect_eq(plan->counters.n, 2);
}
