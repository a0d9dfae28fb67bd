/* A subcommand: its flags in one table, which gives both the parsing and the help. */
#pragma once

#include <jansson.h>

#include "controlplane/job/job.h"

/* A table of these ends with a zeroed row. */
struct flag {
    const char *name;
    char letter;       /* or 0 */
    const char *value; /* what its value is called, or NULL if it takes none */
    const char *help;
};

#define WHICH_JOB                                                                                  \
    "JOB is its checkpoint folder, script, name, id or process id, and can be left out if only "   \
    "one\nis running."

struct arguments {
    /* Each flag as it was given, in order, under its long name. One without a value is "true". */
    uint32_t flag_count;
    struct option_pair *flags;
    uint32_t word_count;
    const char **words; /* ends with NULL */
};

struct command {
    const char *name;
    const char *words; /* "job.sql", "[JOB [DIR]]": each in brackets may be left out */
    const char *summary;
    const char *details;      /* more help, or NULL */
    bool takes_settings;      /* -p, -D and --profile */
    const struct flag *flags; /* or NULL */
    bool (*run)(const struct arguments *arguments, struct error *error);
};

/* Ends with NULL. */
extern const struct command *const COMMANDS[];

/* Those of the settings come first, if it takes them. NULL after the last. */
const struct flag *command_flag(const struct command *command, size_t index);
bool arguments_parse(struct arena *arena, const struct command *command, int count, char **words,
                     struct arguments *arguments, struct error *error);
void command_print_help(const struct command *command);
/* Takes over `value`. A number that is not whole gets this many `digits`, or all if that is zero.
 */
void command_print_json(json_t *value, int digits);

/* The last value given, or NULL. */
const char *argument(const struct arguments *arguments, const char *name);
/* A whole number from `least` to `most`, which may be written 1e6, 10M or 1_000. Leaves `*value`
 * alone if the flag was not given. */
bool argument_count(const struct arguments *arguments, const char *name, int64_t least,
                    int64_t most, int64_t *value, struct error *error);
/* Applies the profile, then -D, then the flags that stand for settings. */
bool arguments_apply_settings(const struct arguments *arguments, struct settings *settings,
                              struct error *error);
/* That, and then plans the script that the first word names. */
bool arguments_plan_job(const struct arguments *arguments, struct job *job, struct error *error);

/* run.c. Runs a job that is planned, where the other commands can reach it. */
bool command_run_job(struct job *job, struct error *error);
/* explain.c */
bool command_explain_job(struct job *job, struct error *error);
/* reports.c. Prints what a script's SHOW, DESCRIBE and EXPLAIN statements give. */
bool command_print_reports(const struct bound_script *bound, const struct settings *settings,
                           struct error *error);
/* faults.c. For a script that has failed with `error`: if its statements have several faults,
 * prints them all, and leaves their number as the error. */
void command_list_faults(const struct arguments *arguments, const struct script *script,
                         struct error *error);

/* For a command that is about to exit: frees the job only where a leak checker would care or a
 * plugin must be closed, since giving back a large state entry by entry takes seconds. */
void command_leave_job(struct job *job);
