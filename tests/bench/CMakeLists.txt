add_executable(bare-loop bare_loop.c)
target_link_libraries(bare-loop PRIVATE core)

add_executable(formula-cost formula_cost.c)
target_link_libraries(formula-cost PRIVATE core)

add_executable(parse-json parse_json.c)
target_link_libraries(parse-json PRIVATE PkgConfig::CJSON)

# The scenarios use these three too.
add_executable(ping-pong ping_pong.c)
add_executable(periodic-load periodic_load.c)
add_executable(cgroup-load cgroup_load.c)
# A sanitizer would add page faults of its own to the known ones.
foreach(program cgroup-load ping-pong)
    target_compile_options(${program} PRIVATE -fno-sanitize=all)
    target_link_libraries(${program} PRIVATE -fno-sanitize=all)
endforeach()

add_executable(empty-hooks empty_hooks.c)

add_executable(number-cost number_cost.c)
target_link_libraries(number-cost PRIVATE core)

# For the scenarios that hold the BPF program against the kernel's books.
add_executable(wait-sums wait_sums.c)
target_link_libraries(wait-sums PRIVATE core)
add_executable(moved-sleeper moved_sleeper.c)
target_link_libraries(moved-sleeper PRIVATE core)
