add_library(exporter STATIC
    cgroups.c
    exposition.c
    fleet.c
    ibs.c
    page/status_page.c
    process.c
    rules/operands.c
    rules/rules.c
    series.c
    workloads.c
    writer.c
)
target_link_libraries(exporter PUBLIC core)
