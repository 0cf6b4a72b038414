set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_library(common STATIC cadence.c describe.c log.c setup.c)
target_compile_definitions(common PUBLIC
    PERFSTATD_VERSION="${PROJECT_VERSION}"
    CATALOG_DIR="${CMAKE_INSTALL_FULL_DATADIR}/perfstatd/catalog"
    PACKAGED_CATALOG_DIR="/usr/share/perfstatd/catalog")
target_link_libraries(common PUBLIC config exporter PkgConfig::SYSTEMD)

add_executable(perfstatd bus.c bus_interface.c bus_metrics.c hotplug.c main.c manager.c manager_metrics.c
               manager_status.c pause.c privileges.c store.c tunnel.c web.c)
target_link_libraries(perfstatd PRIVATE common http)

add_executable(perfstatctl ctl/client.c ctl/control.c ctl/eval.c ctl/import.c ctl/list.c ctl/local.c ctl/main.c
               ctl/output.c ctl/plan.c ctl/report.c ctl/rules.c ctl/show.c ctl/stat.c ctl/top.c)
target_link_libraries(perfstatctl PRIVATE common)

if(ARCHIVE_FOUND)
    target_sources(perfstatctl PRIVATE ctl/import_archive.c)
    target_compile_definitions(perfstatctl PRIVATE HAVE_LIBARCHIVE)
    target_link_libraries(perfstatctl PRIVATE PkgConfig::ARCHIVE)
else()
    message(WARNING "libarchive is not installed, so the catalog can be imported from a tree but not from a tarball")
endif()
