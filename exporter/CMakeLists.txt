add_library(exporter STATIC
    availability.c
    delays.c
    exposition.c
    fleet.c
    health.c
    ibs.c
    page/markup.c
    page/problems.c
    page/status_page.c
    page/values.c
    page/workloads.c
    prometheus.c
    rules/operands.c
    rules/rules.c
    series.c
)
embed_text(exporter page/page.html)
target_link_libraries(exporter PUBLIC core)
