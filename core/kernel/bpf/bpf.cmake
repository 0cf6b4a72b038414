option(PERFSTATD_BPF "Build the BPF programs, where clang and libbpf are installed" ON)

if(PERFSTATD_BPF)
    find_program(BPF_CLANG clang NO_CMAKE_FIND_ROOT_PATH)
    pkg_check_modules(LIBBPF IMPORTED_TARGET GLOBAL libbpf>=1.0)
endif()
if(NOT (PERFSTATD_BPF AND BPF_CLANG AND LIBBPF_FOUND))
    message(STATUS "Building without BPF: counters are read one group at a time, and cgroups with their own events")
    target_sources(core PRIVATE kernel/bpf/module_none.c)
    return()
endif()

# The kernel's headers are where the C compiler finds them, which clang does not know when it targets BPF.
set(bpf_includes ${LIBBPF_INCLUDE_DIRS} ${CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES})
list(TRANSFORM bpf_includes PREPEND -idirafter)
set(bpf_flags -target bpf -mcpu=v2 -O2 -g -fdebug-prefix-map=${PROJECT_SOURCE_DIR}=. -fdebug-compilation-dir=.
              -std=gnu17 -Wall $<$<BOOL:${PERFSTATD_WERROR}>:-Werror> -I${PROJECT_SOURCE_DIR} ${bpf_includes})
file(GLOB bpf_headers kernel/bpf/*.h)

set(bpf_names activity collect switches waits)
# A kprobe finds its arguments in registers.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
    string(REGEX REPLACE "x86_64" "x86" bpf_target ${CMAKE_SYSTEM_PROCESSOR})
    string(REGEX REPLACE "aarch64" "arm64" bpf_target ${bpf_target})
    list(APPEND bpf_flags -D__TARGET_ARCH_${bpf_target})
    list(APPEND bpf_names rivals)
endif()
foreach(name IN LISTS bpf_names)
    add_custom_command(OUTPUT ${name}.bpf.o DEPENDS kernel/bpf/${name}.bpf.c ${bpf_headers} COMMAND_EXPAND_LISTS
                       COMMAND ${BPF_CLANG} ${bpf_flags} -c ${CMAKE_CURRENT_SOURCE_DIR}/kernel/bpf/${name}.bpf.c -o ${name}.bpf.o)
    list(APPEND bpf_objects ${name}.bpf.o)
endforeach()
list(JOIN bpf_names "," bpf_list)
add_custom_command(OUTPUT images.c DEPENDS kernel/bpf/embed.cmake ${bpf_objects}
                   COMMAND ${CMAKE_COMMAND} -DNAMES=${bpf_list} -P ${CMAKE_CURRENT_SOURCE_DIR}/kernel/bpf/embed.cmake)

target_sources(core PRIVATE kernel/bpf/module.c ${CMAKE_CURRENT_BINARY_DIR}/images.c)
target_link_libraries(core PRIVATE PkgConfig::LIBBPF)
