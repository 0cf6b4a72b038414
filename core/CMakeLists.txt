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
    base/json_value.c
    base/map.c
    base/number.c
    base/suggest.c
    base/text.c
    base/typo.c
    base/words.c
    catalog/catalog.c
    catalog/correction.c
    catalog/definition.c
    catalog/entry.c
    catalog/unit.c
    diagnose/compare.c
    diagnose/topdown.c
    diagnose/verdict.c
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
    host/snapshot.c
    host/sysfs.c
    host/topology.c
    ibs/classify.c
    ibs/decode.c
    ibs/recorded.c
    ibs/tally.c
    kernel/cpu_times.c
    kernel/kernel.c
    kernel/kernel_time.c
    kernel/ring.c
    kernel/rivals.c
    kernel/task_kernel.c
    kernel/user_page.c
    meter/evaluate.c
    meter/frame.c
    meter/ledger.c
    meter/plausible.c
    meter/share.c
    meter/state.c
    meter/state_v1.c
    meter/table.c
    meter/usage.c
    meter/usage_check.c
    meter/usage_window.c
    meter/window.c
    plan/assemble.c
    plan/attribute.c
    plan/bind.c
    plan/compare.c
    plan/counters.c
    plan/drilldown.c
    plan/hyphens.c
    plan/judge.c
    plan/layout.c
    plan/library.c
    plan/literal.c
    plan/meaning.c
    plan/pack.c
    plan/plan.c
    plan/pmu_model.c
    plan/pmu_study.c
    plan/pmu_sweep.c
    plan/probe.c
    plan/reason.c
    plan/schedule.c
    plan/select.c
    plan/sharing.c
    plan/tree.c
    record/events.c
    record/features.c
    record/input.c
    record/preamble.c
    record/recording.c
    record/sample.c
    source/cgroups/cgroups.c
    source/cgroups/change.c
    source/cgroups/dormant.c
    source/cgroups/events.c
    source/cgroups/path.c
    source/cgroups/source.c
    source/cgroups/survey.c
    source/cgroups/switches.c
    source/cgroups/table.c
    source/cgroups/tree.c
    source/counter_set.c
    source/cpus/activity.c
    source/cpus/bpf_reader.c
    source/cpus/drilldown.c
    source/cpus/engine.c
    source/cpus/group.c
    source/cpus/handover.c
    source/cpus/plausibility.c
    source/cpus/report.c
    source/cpus/run.c
    source/cpus/tally.c
    source/cpus/turns.c
    source/cpus/warnings.c
    source/ibs/sampler.c
    source/scheduler/files.c
    source/scheduler/members.c
    source/scheduler/scheduler.c
    source/scheduler/victim.c
    source/scheduler/waits.c
    source/source.c
    source/tasks/process.c
    source/tasks/task_counters.c
    source/tasks/threads.c
    source/tasks/tracker.c
    source/tasks/watches.c
    source/tasks/watches_report.c
    source/tasks/watches_state.c
)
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
