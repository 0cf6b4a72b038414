# The built-in metrics and the corrections are part of the programs, so that they run from anywhere.
foreach(name built-in-metrics corrections)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${name}.json)
    file(READ ${name}.json bytes HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
    string(MAKE_C_IDENTIFIER ${name}.json symbol)
    file(CONFIGURE OUTPUT ${name}.c CONTENT "const char ${symbol}[] = { ${bytes} 0 };\n")
    list(APPEND embedded ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
endforeach()

add_library(config STATIC access.c address.c built_in.c cgroups.c define.c flags.c ibs.c json.c json_syntax.c keys.c
            settings.c values.c ${embedded})
target_link_libraries(config PUBLIC core)
