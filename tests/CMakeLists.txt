add_subdirectory(scenarios)
