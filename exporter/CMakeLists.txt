file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(exporter STATIC ${sources})
embed_text(exporter page/page.html)
target_link_libraries(exporter PUBLIC core)
