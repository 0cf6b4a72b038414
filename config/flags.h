/*
 * The command line of both programs. A table of Flags is all that there is to know about them: the parser and
 * --help both read it, and the shell's completion reads --help.
 */
#pragma once

#include "config/settings.h"

/* A table of them ends in one without a name. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order is that in which a row reads best */
typedef struct Flag {
    const char *name;
    char letter;       /* 0 for none */
    const char *value; /* what --help calls its value, in capitals; NULL if it takes none */
    const char *help;
    bool only_once; /* to give it twice is an error */

    const char *setting; /* the key that it overrides, if any */
    const char *implies; /* for one that takes no value: what it sets the key to, if not true or false */
} Flag;

/* --config, --bus, --log-level, --help and --version. */
extern const Flag common_flags[];

/* One for each other setting that has a flag. */
extern const Flag settings_flags[];

/* What to make of the words that are not flags. Parsing always stops at "--". */
typedef enum Syntax {
    SYNTAX_WORDS,    /* they may stand anywhere among the flags */
    SYNTAX_FORMULAS, /* likewise, and they may begin with a minus */
    SYNTAX_ONE_WORD, /* parsing stops after the first */
    SYNTAX_COMMAND,  /* the first begins a command, as if "--" stood before it */
} Syntax;

typedef struct GivenFlag {
    const Flag *flag;
    Strings values; /* one for each time that it was given; "" if it takes none */
} GivenFlag;

/* It starts out zeroed, and borrows from the arguments and the tables. */
typedef struct CommandLine {
    Arena arena;
    SettingsSource settings;
    ARRAY(GivenFlag) given;
    Strings words;       /* that are not flags */
    char **rest;         /* where parsing stopped */
    char **command;      /* what follows "--", or NULL */
    const char *unknown; /* the flag at which parsing failed, if that is why: "-x" or "--name" */
} CommandLine;

/* Adds to the line. A list of tables ends in NULL. If two flags have one letter, the earlier gets it. */
int command_line_parse(CommandLine *line, char **arguments, const Flag *const *tables, Syntax syntax,
                       Error *error);
void command_line_done(CommandLine *line);

/* The last value of the flag with this name, or NULL if it was not given. */
const char *command_line_flag(const CommandLine *line, const char *name);

/* All its values, in order. Never NULL. */
const Strings *command_line_flag_values(const CommandLine *line, const char *name);

/* The spelling is "-x" or "--name". NULL if there is no such flag. */
const Flag *flags_find(const Flag *const *tables, const char *spelling);

/* Prints a line for each flag, and an empty one before each table. */
void flags_print_help(const Flag *const *tables);
