add_library(config STATIC access.c address.c built_in.c cgroups.c define.c files.c flags.c ibs.c json.c json_syntax.c keys.c
            settings.c values.c)
# These are part of the programs, so that they run from anywhere.
embed_text(config built-in-metrics.json corrections.json topdown.json)
target_link_libraries(config PUBLIC core)
