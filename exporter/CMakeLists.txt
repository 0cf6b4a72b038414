add_library(exporter STATIC
    cgroups.c
    exposition.c
    fleet.c
    ibs.c
    negotiate.c
    process.c
    rules.c
    rules_operands.c
    series.c
    status_page.c
    workloads.c
    writer.c
)
target_link_libraries(exporter PUBLIC core)

# Apart, so that perfstatctl does not load these libraries.
pkg_check_modules(GNUTLS REQUIRED IMPORTED_TARGET GLOBAL gnutls>=3.6)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET GLOBAL zlib)
add_library(http STATIC guard.c http.c pages.c)
target_link_libraries(http PUBLIC exporter PkgConfig::MICROHTTPD PkgConfig::GNUTLS PkgConfig::ZLIB)
