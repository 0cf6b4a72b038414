# Both programs as they would be with one more file, forks.c, and one more line in the list of sources.
set(list "${PROJECT_SOURCE_DIR}/core/source/list.h")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${list}")
file(READ "${list}" text)
string(REPLACE "FOR_EACH_LISTED_SOURCE(SOURCE) " "FOR_EACH_LISTED_SOURCE(SOURCE) SOURCE(forks) " text "${text}")
file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/list.h.in" "${text}")
configure_file("${CMAKE_CURRENT_BINARY_DIR}/list.h.in" include/core/source/list.h COPYONLY)

# The linker takes this sources.c, and so has no need of the one in the library.
add_library(example OBJECT forks.c "${PROJECT_SOURCE_DIR}/core/session/sources.c")
target_include_directories(example BEFORE PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/include")
target_link_libraries(example PRIVATE core)

foreach(program perfstatd perfstatctl)
    get_target_property(libraries ${program} LINK_LIBRARIES)
    add_executable(example-${program} $<TARGET_OBJECTS:${program}>)
    target_link_libraries(example-${program} PRIVATE example ${libraries})
    set_target_properties(example-${program} PROPERTIES OUTPUT_NAME ${program})
    add_dependencies(example-${program} ${program})
endforeach()
file(CREATE_LINK "${PROJECT_BINARY_DIR}/perfstatd-web" "${CMAKE_CURRENT_BINARY_DIR}/perfstatd-web" SYMBOLIC)
