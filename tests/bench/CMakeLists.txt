add_executable(bare-loop bare_loop.c)
target_link_libraries(bare-loop PRIVATE core)

add_executable(parse-json parse_json.c)
target_link_libraries(parse-json PRIVATE PkgConfig::CJSON)
