add_executable(unit-tests
    cadence.c
    catalog.c
    cgroup_path.c
    cgroups.c
    compare.c
    credentials.c
    drivers.c
    engine.c
    event.c
    exporter.c
    expr.c
    fixture.c
    host.c
    ibs.c
    kernel_time.c
    lifecycle.c
    log_limit.c
    model.c
    negotiate.c
    number.c
    plan.c
    plausible.c
    pmu_model.c
    protections.c
    recording.c
    ring.c
    rules.c
    settings.c
    state.c
    stories.c
    survey.c
    turns.c
    user_page.c
)
target_link_libraries(unit-tests PRIVATE collector web PkgConfig::CRITERION)

# Criterion exits with 0 after a leak or a UBSan report, and when it has run nothing.
# The time limit is set here because Criterion's own leaks memory in its runner.
add_test(NAME unit COMMAND unit-tests)
set_tests_properties(unit PROPERTIES
    LABELS unit
    TIMEOUT 300
    ENVIRONMENT "ASAN_OPTIONS=abort_on_error=1;UBSAN_OPTIONS=halt_on_error=1"
    FAIL_REGULAR_EXPRESSION "Tested: 0 ;LeakSanitizer;runtime error:")
