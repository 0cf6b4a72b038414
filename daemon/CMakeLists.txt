set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
pkg_check_modules(GNUTLS REQUIRED IMPORTED_TARGET GLOBAL gnutls>=3.6)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET GLOBAL zlib)

add_library(common STATIC
    common/cadence.c
    common/capture.c
    common/channel.c
    common/debug_kernel.c
    common/describe.c
    common/log.c
    common/log_limit.c
    common/machine.c
    common/mailbox.c
    common/plan_log.c
    common/policy.c
)
target_compile_definitions(common PUBLIC
    PERFSTATD_VERSION="${PROJECT_VERSION}"
    CATALOG_DIR="${CMAKE_INSTALL_FULL_DATADIR}/perfstatd/catalog"
    PACKAGED_CATALOG_DIR="/usr/share/perfstatd/catalog")
target_link_libraries(common PUBLIC config exporter PkgConfig::SYSTEMD Threads::Threads)

# Each daemon's code but for its main() is a library, so that tests can drive it.
add_library(web STATIC
    web/access.c
    web/certificates.c
    web/hasher.c
    web/http.c
    web/negotiate.c
    web/pages.c
    web/sandbox.c
    web/server.c
    web/tls.c
    web/tls_clients.c
    web/tls_credentials.c
    web/tunnel.c
)
target_link_libraries(web PUBLIC common PkgConfig::CAP PkgConfig::CRYPT PkgConfig::GNUTLS PkgConfig::MICROHTTPD PkgConfig::SECCOMP
                      PkgConfig::ZLIB)

add_executable(perfstatd-web web/main.c)
target_link_libraries(perfstatd-web PRIVATE web)

add_library(collector STATIC
    collector/affinity.c
    collector/bus/authorize.c
    collector/bus/backlog.c
    collector/bus/bus.c
    collector/bus/cgroups.c
    collector/bus/control.c
    collector/bus/describe.c
    collector/bus/filter.c
    collector/bus/interface.c
    collector/bus/leases.c
    collector/bus/peers.c
    collector/bus/rows.c
    collector/bus/thread.c
    collector/bus/values.c
    collector/closer.c
    collector/hotplug.c
    collector/listeners.c
    collector/manager.c
    collector/manager_files.c
    collector/manager_frames.c
    collector/manager_plans.c
    collector/manager_sampling.c
    collector/manager_sharing.c
    collector/manager_status.c
    collector/planning.c
    collector/policy_merge.c
    collector/privileges.c
    collector/process_usage.c
    collector/protections.c
    collector/renewal.c
    collector/secrets.c
    collector/store.c
    collector/wakeups.c
    collector/web.c
    collector/web_child.c
    collector/web_config.c
    collector/worker.c
    collector/yaml_file.c
)
target_link_libraries(collector PUBLIC common PkgConfig::CAP PkgConfig::YAML)

add_executable(perfstatd collector/main.c)
target_link_libraries(perfstatd PRIVATE collector)
add_dependencies(perfstatd perfstatd-web)

add_executable(perfstatctl
    ctl/capture.c
    ctl/child.c
    ctl/client.c
    ctl/control.c
    ctl/counting.c
    ctl/decode/decode.c
    ctl/decode/print.c
    ctl/decode/progress.c
    ctl/decode/summary.c
    ctl/diff/diff.c
    ctl/diff/gate.c
    ctl/diff/interleave.c
    ctl/diff/recording.c
    ctl/diff/report.c
    ctl/doctor/doctor.c
    ctl/doctor/host.c
    ctl/doctor/pmu.c
    ctl/doctor/self.c
    ctl/doctor/user_page.c
    ctl/eval.c
    ctl/group_witness.c
    ctl/import.c
    ctl/list.c
    ctl/local.c
    ctl/main.c
    ctl/output.c
    ctl/plan.c
    ctl/rules.c
    ctl/show.c
    ctl/stat/advice.c
    ctl/stat/figures.c
    ctl/stat/print_json.c
    ctl/stat/print_perf.c
    ctl/stat/print_table.c
    ctl/stat/request.c
    ctl/stat/run.c
    ctl/stat/stat.c
    ctl/text_table.c
    ctl/top/cgroups.c
    ctl/top/top.c
    ctl/why/descent.c
    ctl/why/findings.c
    ctl/why/task_times.c
    ctl/why/why.c
)
target_link_libraries(perfstatctl PRIVATE common PkgConfig::SMARTCOLS)

if(ARCHIVE_FOUND)
    target_sources(perfstatctl PRIVATE ctl/import_archive.c)
    target_compile_definitions(perfstatctl PRIVATE HAVE_LIBARCHIVE)
    target_link_libraries(perfstatctl PRIVATE PkgConfig::ARCHIVE)
else()
    message(WARNING "libarchive is not installed, so the catalog can be imported from a tree but not from a tarball")
endif()

embed_text(web ../exporter/page/page.css ../exporter/page/page.js)
