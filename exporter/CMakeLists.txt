add_library(exporter STATIC exposition.c process.c series.c writer.c)
target_link_libraries(exporter PUBLIC core)

# Apart, so that perfstatctl does not load libmicrohttpd and GnuTLS.
add_library(http STATIC http.c)
target_link_libraries(http PUBLIC core PkgConfig::MICROHTTPD)
