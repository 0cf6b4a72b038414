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
    base/number.c
    base/shortage.c
    base/suggest.c
    base/text.c
    base/typo.c
    base/words.c
    catalog/catalog.c
    catalog/correction.c
    catalog/definition.c
    catalog/entry.c
    catalog/unit.c
    count/collector.c
    count/cpu_times.c
    count/engine.c
    count/evaluate.c
    count/group.c
    count/kernel.c
    count/ledger.c
    count/plausibility.c
    count/run.c
    count/share.c
    count/state.c
    count/user_page.c
    count/window.c
    event/cpu_term.c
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
    host/drivers.c
    host/host.c
    host/identity.c
    host/pattern.c
    host/pmu.c
    host/topology.c
    ibs/classify.c
    ibs/decode.c
    ibs/sampler.c
    ibs/tally.c
    plan/assemble.c
    plan/attribute.c
    plan/bind.c
    plan/counters.c
    plan/hyphens.c
    plan/judge.c
    plan/layout.c
    plan/library.c
    plan/literal.c
    plan/meaning.c
    plan/pack.c
    plan/plan.c
    plan/probe.c
    plan/reason.c
    plan/schedule.c
    plan/select.c
    record/events.c
    record/features.c
    record/input.c
    record/preamble.c
    record/recorded_ibs.c
    record/recording.c
    record/ring.c
    record/sample.c
    workload/cgroup_events.c
    workload/cgroup_path.c
    workload/cgroup_state.c
    workload/cgroup_switches.c
    workload/cgroup_table.c
    workload/cgroup_tree.c
    workload/cgroups.c
    workload/counter_set.c
    workload/process.c
    workload/task_counters.c
    workload/task_kernel.c
    workload/threads.c
    workload/tracker.c
    workload/usage.c
    workload/usage_report.c
)
target_include_directories(core PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(core PUBLIC PkgConfig::CJSON m)

include(bpf/bpf.cmake)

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
