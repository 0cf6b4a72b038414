add_executable(bare-loop bare_loop.c)
target_link_libraries(bare-loop PRIVATE core)
