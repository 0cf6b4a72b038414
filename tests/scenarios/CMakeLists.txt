add_executable(touch-pages touch_pages.c)

# Debian's python3-pytest belongs to the system's interpreter, whichever one comes first on PATH.
find_program(PERFSTATD_PYTHON python3 HINTS /usr/bin DOC "The Python that runs pytest")
set(pytest "${PERFSTATD_PYTHON}" -B -m pytest "${CMAKE_CURRENT_SOURCE_DIR}" "--build=${PROJECT_BINARY_DIR}")

add_test(NAME scenarios COMMAND ${pytest} -m "not guest")
set_tests_properties(scenarios PROPERTIES LABELS scenario TIMEOUT 900)

# The first run also makes the guest.
add_test(NAME guest COMMAND ${pytest} -m guest)
set_tests_properties(guest PROPERTIES LABELS guest TIMEOUT 2400 SKIP_REGULAR_EXPRESSION "= [0-9]+ skipped")
