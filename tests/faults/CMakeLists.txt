add_executable(fault-driver clients.c driver.c inject.c one_thread.c pages.c web_child.c world.c)
# Its malloc() is called before a sanitizer is ready.
set_source_files_properties(inject.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
set_target_properties(fault-driver PROPERTIES ENABLE_EXPORTS ON)
target_link_libraries(fault-driver PRIVATE collector web ${CMAKE_DL_LIBS})
target_link_options(fault-driver PRIVATE LINKER:--wrap=sd_event_new,--wrap=planning_run)

add_test(NAME faults
         COMMAND "${PERFSTATD_PYTHON}" -B -m pytest "${CMAKE_CURRENT_SOURCE_DIR}" "--build=${PROJECT_BINARY_DIR}"
                 --numprocesses=3 -raP)
set_tests_properties(faults PROPERTIES LABELS faults TIMEOUT 1800)
