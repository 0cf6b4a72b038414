bison_target(grammar expr/grammar.y ${CMAKE_CURRENT_BINARY_DIR}/grammar.c
             DEFINES_FILE ${CMAKE_CURRENT_BINARY_DIR}/grammar.h COMPILE_FLAGS "-Wall -l")
flex_target(lexer expr/lexer.l ${CMAKE_CURRENT_BINARY_DIR}/lexer.c COMPILE_FLAGS -L)
add_flex_bison_dependency(lexer grammar)
set_source_files_properties(${FLEX_lexer_OUTPUTS} ${BISON_grammar_OUTPUT_SOURCE} PROPERTIES
                            COMPILE_OPTIONS "-Wno-unused-but-set-variable;-Wno-sign-compare")

# Every C file below this folder is built, so a new source needs no line here. The options below choose among the rest.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(FILTER sources EXCLUDE REGEX "^kernel/bpf/|^record/inflate")
add_library(core STATIC ${BISON_grammar_OUTPUTS} ${FLEX_lexer_OUTPUTS} ${sources})
target_include_directories(core PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(core PUBLIC PkgConfig::CJSON PkgConfig::XXHASH m)

include(kernel/bpf/bpf.cmake)

option(PERFSTATD_ZSTD "Read compressed recordings, where libzstd is installed" ON)
if(PERFSTATD_ZSTD)
    pkg_check_modules(ZSTD IMPORTED_TARGET GLOBAL libzstd>=1.4)
endif()
if(PERFSTATD_ZSTD AND ZSTD_FOUND)
    target_sources(core PRIVATE record/inflate.c)
    target_link_libraries(core PRIVATE PkgConfig::ZSTD)
else()
    target_sources(core PRIVATE record/inflate_none.c)
    message(WARNING "libzstd is not used, so recordings by perf record -z cannot be decoded")
endif()
