bison_target(grammar expr/grammar.y ${CMAKE_CURRENT_BINARY_DIR}/grammar.c
             DEFINES_FILE ${CMAKE_CURRENT_BINARY_DIR}/grammar.h COMPILE_FLAGS "-Wall -l")
flex_target(lexer expr/lexer.l ${CMAKE_CURRENT_BINARY_DIR}/lexer.c COMPILE_FLAGS -L)
add_flex_bison_dependency(lexer grammar)
set_source_files_properties(${FLEX_lexer_OUTPUTS} ${BISON_grammar_OUTPUT_SOURCE} PROPERTIES
                            COMPILE_OPTIONS "-Wno-unused-but-set-variable;-Wno-sign-compare")

add_library(core STATIC
    ${BISON_grammar_OUTPUTS}
    ${FLEX_lexer_OUTPUTS}
    base/arena.c
    base/buffer.c
    base/duration.c
    base/error.c
    base/file.c
    base/map.c
    base/suggest.c
    base/text.c
    catalog/catalog.c
    catalog/definition.c
    catalog/entry.c
    catalog/unit.c
    count/cpu_times.c
    count/engine.c
    count/evaluate.c
    count/group.c
    count/kernel.c
    count/ledger.c
    count/run.c
    count/state.c
    count/window.c
    event/generic.c
    event/resolve.c
    event/syntax.c
    event/tracepoints.c
    expr/expr.c
    expr/fold.c
    expr/parse.c
    expr/print.c
    expr/program.c
    host/cpu_set.c
    host/host.c
    host/identity.c
    host/pmu.c
    host/topology.c
    plan/assemble.c
    plan/bind.c
    plan/counters.c
    plan/layout.c
    plan/library.c
    plan/literal.c
    plan/pack.c
    plan/plan.c
    plan/probe.c
    plan/reason.c
    plan/schedule.c
    plan/select.c
)
target_include_directories(core PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(core PUBLIC PkgConfig::CJSON m)
