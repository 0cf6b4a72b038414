add_executable(print-topology print_topology.c)
target_link_libraries(print-topology PRIVATE core)
