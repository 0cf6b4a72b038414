set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_library(common STATIC cadence.c describe.c log.c log_limit.c setup.c task_setup.c)
target_compile_definitions(common PUBLIC
    PERFSTATD_VERSION="${PROJECT_VERSION}"
    CATALOG_DIR="${CMAKE_INSTALL_FULL_DATADIR}/perfstatd/catalog"
    PACKAGED_CATALOG_DIR="/usr/share/perfstatd/catalog")
target_link_libraries(common PUBLIC config exporter PkgConfig::SYSTEMD)

# All of the daemon but main(), so that tests can drive it.
add_library(service STATIC
    affinity.c
    bus.c
    bus_cgroups.c
    bus_interface.c
    bus_metrics.c
    bus_rows.c
    bus_watch.c
    cgroup_companion.c
    companions.c
    hotplug.c
    ibs_companion.c
    manager.c
    manager_metrics.c
    manager_sampling.c
    manager_status.c
    pause.c
    plausibility_companion.c
    privileges.c
    store.c
    tunnel.c
    watch.c
    watch_metrics.c
    web.c
)
target_link_libraries(service PUBLIC common http)

add_executable(perfstatd main.c)
target_link_libraries(perfstatd PRIVATE service)

add_executable(perfstatctl
    ctl/child.c
    ctl/client.c
    ctl/control.c
    ctl/decode.c
    ctl/decode_print.c
    ctl/decode_progress.c
    ctl/decode_summary.c
    ctl/doctor.c
    ctl/doctor_host.c
    ctl/doctor_pmu.c
    ctl/doctor_self.c
    ctl/doctor_user_page.c
    ctl/eval.c
    ctl/import.c
    ctl/list.c
    ctl/local.c
    ctl/main.c
    ctl/output.c
    ctl/plan.c
    ctl/report.c
    ctl/rules.c
    ctl/show.c
    ctl/stat.c
    ctl/stat_task.c
    ctl/top.c
    ctl/top_cgroups.c
)
target_link_libraries(perfstatctl PRIVATE common)

if(ARCHIVE_FOUND)
    target_sources(perfstatctl PRIVATE ctl/import_archive.c)
    target_compile_definitions(perfstatctl PRIVATE HAVE_LIBARCHIVE)
    target_link_libraries(perfstatctl PRIVATE PkgConfig::ARCHIVE)
else()
    message(WARNING "libarchive is not installed, so the catalog can be imported from a tree but not from a tarball")
endif()
