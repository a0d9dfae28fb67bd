/* Every subcommand, in the order of the help. */
#include "controlplane/cli/command.h"

extern const struct command RUN_COMMAND;
extern const struct command SQL_COMMAND;
extern const struct command EXPLAIN_COMMAND;
extern const struct command LIST_COMMAND;
extern const struct command TOP_COMMAND;
extern const struct command WHY_COMMAND;
extern const struct command QUERY_COMMAND;
extern const struct command SAVEPOINT_COMMAND;
extern const struct command STOP_COMMAND;
extern const struct command CANCEL_COMMAND;
extern const struct command RESCALE_COMMAND;
extern const struct command CHECKPOINTS_COMMAND;
extern const struct command LOAD_COMMAND;
extern const struct command BENCH_COMMAND;
extern const struct command CONFIG_COMMAND;
extern const struct command DOCTOR_COMMAND;
extern const struct command MANUAL_COMMAND;
extern const struct command COMPLETION_COMMAND;

// clang-format off
const struct command *const COMMANDS[] = {
    &RUN_COMMAND,
    &SQL_COMMAND,
    &EXPLAIN_COMMAND,
    &LIST_COMMAND,
    &TOP_COMMAND,
    &WHY_COMMAND,
    &QUERY_COMMAND,
    &SAVEPOINT_COMMAND,
    &STOP_COMMAND,
    &CANCEL_COMMAND,
    &RESCALE_COMMAND,
    &CHECKPOINTS_COMMAND,
    &LOAD_COMMAND,
    &BENCH_COMMAND,
    &CONFIG_COMMAND,
    &DOCTOR_COMMAND,
    &MANUAL_COMMAND,
    &COMPLETION_COMMAND,
    NULL,
};
// clang-format on
