add_library(exporter STATIC
    availability.c
    exposition.c
    fleet.c
    health.c
    ibs.c
    page/status_page.c
    prometheus.c
    rules/operands.c
    rules/rules.c
    series.c
)
target_link_libraries(exporter PUBLIC core)
