set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
pkg_check_modules(GNUTLS REQUIRED IMPORTED_TARGET GLOBAL gnutls>=3.6)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET GLOBAL zlib)

foreach(folder common web collector ctl)
    file(GLOB_RECURSE ${folder} CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.c)
    list(REMOVE_ITEM ${folder} ${folder}/main.c ctl/import_archive.c)
endforeach()

add_library(common STATIC ${common})
target_compile_definitions(common PUBLIC
    PERFSTATD_VERSION="${PROJECT_VERSION}"
    CATALOG_DIR="${CMAKE_INSTALL_FULL_DATADIR}/perfstatd/catalog"
    PACKAGED_CATALOG_DIR="/usr/share/perfstatd/catalog")
target_link_libraries(common PUBLIC config exporter PkgConfig::SYSTEMD Threads::Threads)

# Each daemon's code but for its main() is a library, so that tests can drive it.
add_library(web STATIC ${web})
target_link_libraries(web PUBLIC common PkgConfig::CAP PkgConfig::CRYPT PkgConfig::GNUTLS PkgConfig::MICROHTTPD PkgConfig::SECCOMP
                      PkgConfig::ZLIB)

add_executable(perfstatd-web web/main.c)
target_link_libraries(perfstatd-web PRIVATE web)

add_library(collector STATIC ${collector})
target_link_libraries(collector PUBLIC common PkgConfig::CAP PkgConfig::YAML)

add_executable(perfstatd collector/main.c)
target_link_libraries(perfstatd PRIVATE collector)
add_dependencies(perfstatd perfstatd-web)

add_executable(perfstatctl ctl/main.c ${ctl})
target_link_libraries(perfstatctl PRIVATE common PkgConfig::SMARTCOLS)

if(ARCHIVE_FOUND)
    target_sources(perfstatctl PRIVATE ctl/import_archive.c)
    target_compile_definitions(perfstatctl PRIVATE HAVE_LIBARCHIVE)
    target_link_libraries(perfstatctl PRIVATE PkgConfig::ARCHIVE)
else()
    message(WARNING "libarchive is not installed, so the catalog can be imported from a tree but not from a tarball")
endif()

embed_text(web ../exporter/page/page.css ../exporter/page/page.js)
