add_executable(simulation gauges.c machine.c main.c snapshot.c story.c totals.c world.c)
target_link_libraries(simulation PRIVATE common m)

add_test(NAME simulation COMMAND simulation --samples 30000)
set_tests_properties(simulation PROPERTIES LABELS unit TIMEOUT 300)

add_executable(scaling scaling/cpu.c scaling/main.c scaling/tools.c)
target_link_libraries(scaling PRIVATE common m)

add_test(NAME scaling COMMAND scaling)
set_tests_properties(scaling PROPERTIES LABELS unit TIMEOUT 300)
