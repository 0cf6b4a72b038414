# The built-in metrics are part of the programs, so that they run from anywhere.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS built-in-metrics.json)
file(READ built-in-metrics.json bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
file(CONFIGURE OUTPUT built-in-metrics.c CONTENT "const char built_in_metrics_json[] = { ${bytes} 0 };\n")

add_library(config STATIC address.c cgroups.c define.c flags.c guard.c ibs.c json.c json_syntax.c keys.c
            settings.c values.c ${CMAKE_CURRENT_BINARY_DIR}/built-in-metrics.c)
target_link_libraries(config PUBLIC core)
