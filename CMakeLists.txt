cmake_minimum_required(VERSION 3.18)
project(perfstatd VERSION 0.1.0 DESCRIPTION "perf stat -M as a fleet service" LANGUAGES C)

option(PERFSTATD_WERROR "Treat compiler warnings as errors" OFF)
option(PERFSTATD_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(BUILD_TESTING "Build the tests and benchmarks, where Criterion is installed" ON)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "The kind of build" FORCE)
endif()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)
find_package(FLEX 2.6 REQUIRED)
find_package(BISON 3.6 REQUIRED)
pkg_check_modules(ARCHIVE IMPORTED_TARGET libarchive)
pkg_check_modules(CJSON REQUIRED IMPORTED_TARGET libcjson>=1.7.13)
pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.71)
pkg_check_modules(CAP REQUIRED IMPORTED_TARGET libcap)
pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp>=2.5)
pkg_check_modules(SMARTCOLS REQUIRED IMPORTED_TARGET smartcols>=2.35)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash>=0.8)
pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd>=247)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
# Fused multiply-adds would round differently from perf, and from one architecture to the next.
add_compile_options(-std=gnu17 -ffp-contract=off -Wall -Wextra -Wno-unused-parameter -Wshadow -Wstrict-prototypes
                    -Wmissing-prototypes -Wformat=2 -Wno-format-nonliteral -Wundef -Wvla)
# Each program loads only the libraries that it uses.
add_link_options(LINKER:--as-needed)
if(PERFSTATD_WERROR)
    add_compile_options(-Werror)
endif()
if(PERFSTATD_SANITIZE)
    add_compile_options(-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_link_options(-fsanitize=address,undefined)
endif()

add_subdirectory(core)
add_subdirectory(config)
add_subdirectory(exporter)
add_subdirectory(daemon)
add_subdirectory(units)
add_subdirectory(docs)

install(TARGETS perfstatd perfstatctl)
install(TARGETS perfstatd-web DESTINATION libexec/perfstatd)
foreach(program perfstatd perfstatctl)
    install(FILES packaging/completion.sh DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
            RENAME ${program})
endforeach()
install(DIRECTORY packaging/grafana packaging/prometheus DESTINATION ${CMAKE_INSTALL_DATADIR}/perfstatd)

if(BUILD_TESTING)
    enable_testing()
    add_subdirectory(tests)
endif()
