file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(unit-tests ${sources})
target_link_libraries(unit-tests PRIVATE collector web PkgConfig::CRITERION)

# Criterion exits with 0 after a leak or a UBSan report, and when it has run nothing.
# The time limit is set here because Criterion's own leaks memory in its runner.
add_test(NAME unit COMMAND unit-tests)
set_tests_properties(unit PROPERTIES
    LABELS unit
    TIMEOUT 300
    ENVIRONMENT "ASAN_OPTIONS=abort_on_error=1;UBSAN_OPTIONS=halt_on_error=1"
    FAIL_REGULAR_EXPRESSION "Tested: 0 ;LeakSanitizer;runtime error:")
