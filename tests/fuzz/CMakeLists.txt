# Each target is built with a plain main(), which replays its corpus. tests/fuzz/run has them linked to libFuzzer.
option(PERFSTATD_LIBFUZZER "Link the fuzz targets to libFuzzer" OFF)

add_library(fuzz-support STATIC fuzz.c machine.c replay.c)
target_link_libraries(fuzz-support PUBLIC core)

foreach(name catalog cgroup channel event expr headers host ibs recording settings state)
    add_executable(fuzz-${name} ${name}.c)
    target_link_libraries(fuzz-${name} PRIVATE fuzz-support)
    if(PERFSTATD_LIBFUZZER)
        target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
    else()
        add_test(NAME corpus-${name} COMMAND fuzz-${name} ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name})
        set_tests_properties(corpus-${name} PROPERTIES LABELS unit TIMEOUT 120)
    endif()
endforeach()
target_link_libraries(fuzz-channel PRIVATE common)
target_link_libraries(fuzz-headers PRIVATE collector web)
target_link_libraries(fuzz-settings PRIVATE config)
