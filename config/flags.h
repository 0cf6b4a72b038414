/* The command line of both programs: the settings' flags, and whichever the caller adds. */
#pragma once

#include "config/settings.h"

/* Sets *value to its argument, or to "" if it takes none. A table of them ends in one without a name. */
typedef struct Flag {
    const char *name;
    char letter;
    bool takes_value;
    const char **value;
    Strings *values; /* for one that may repeat: all of them. May be NULL */
} Flag;

typedef struct CommandLine {
    Arena arena;
    SettingsSource settings;
    Strings words; /* that are not flags */
    const char *log_level;
    char **rest;         /* where parsing stopped */
    const char *unknown; /* the flag at which it failed, if that is why */
    char **command;      /* what follows "--", or NULL */
} CommandLine;

/* Adds to the line, which borrows from the arguments. It stops after the first word if `one_word` is set. */
int command_line_parse(CommandLine *line, char **arguments, const Flag *flags, bool one_word, Error *error);
void command_line_done(CommandLine *line);

extern const char settings_flags_help[];
