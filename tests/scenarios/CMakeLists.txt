add_executable(touch-pages touch_pages.c)
add_executable(threads-at-work threads_at_work.c)
# A sanitizer would add page faults of its own to the known ones.
target_compile_options(threads-at-work PRIVATE -fno-sanitize=all)
target_link_libraries(threads-at-work PRIVATE pthread -fno-sanitize=all)
add_executable(made-up-load made_up_load.c)
# It forks hundreds of times a second, which a sanitizer would slow down.
target_compile_options(made-up-load PRIVATE -fno-sanitize=all)
target_link_libraries(made-up-load PRIVATE -fno-sanitize=all)
add_executable(stepped-load stepped_load.c)
# Its speed is measured, and its page faults and forks have to be its own.
target_compile_options(stepped-load PRIVATE -fno-sanitize=all)
target_link_libraries(stepped-load PRIVATE pthread -fno-sanitize=all)
add_library(count-allocations MODULE count_allocations.c)
target_compile_options(count-allocations PRIVATE -fno-sanitize=all)
target_link_libraries(count-allocations PRIVATE -fno-sanitize=all)

# Debian's python3-pytest belongs to the system's interpreter, whichever one comes first on PATH.
find_program(PERFSTATD_PYTHON python3 HINTS /usr/bin DOC "The Python that runs pytest")
set(pytest "${PERFSTATD_PYTHON}" -B -m pytest "${CMAKE_CURRENT_SOURCE_DIR}" "--build=${PROJECT_BINARY_DIR}")

# A scenario mostly waits for samples, so there are more workers than CPUs.
add_test(NAME scenarios COMMAND ${pytest} -m "not guest and not alone and not incident" --numprocesses=8)
set_tests_properties(scenarios PROPERTIES LABELS scenario TIMEOUT 1800)

add_test(NAME contention COMMAND ${pytest} -m alone)
set_tests_properties(contention PROPERTIES LABELS contention TIMEOUT 600 RUN_SERIAL ON)

add_test(NAME incidents COMMAND ${pytest} -m incident)
set_tests_properties(incidents PROPERTIES LABELS incident TIMEOUT 1200 RUN_SERIAL ON)

add_executable(try-sandbox try_sandbox.c)
target_link_libraries(try-sandbox PRIVATE web)
