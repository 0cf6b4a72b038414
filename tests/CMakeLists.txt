pkg_check_modules(CRITERION IMPORTED_TARGET criterion)
if(NOT CRITERION_FOUND)
    message(WARNING "Criterion is not installed, so the tests are left out")
    return()
endif()

add_subdirectory(unit)
add_subdirectory(scenarios)
add_subdirectory(bench)
