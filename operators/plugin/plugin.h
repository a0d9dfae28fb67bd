/* Functions that CREATE FUNCTION has loaded, and what the planner builds from them. */
#pragma once

#include "operators/plugin/weir.h"
#include "operators/relational/specs.h"

/* It lives in the plan's arena. Its library is never unloaded. */
struct plugin {
    const char *name;  /* in SQL, as it was written */
    const char *where; /* of its CREATE FUNCTION */
    const char *upper_name;
    struct weir_function function;
    uint32_t state_count;
    /* The function's declarations, which the binder parses. All are ROWs, but a scalar's result. */
    const struct type *arguments, *result, *input;
    int64_t next_warning_ns; /* of a stall; only the watchdog's thread uses it */

    /* Of a scalar or table function that runs on the workers. */
    bool is_open;
    void *instance;
};

/* Fills in `function` and `state_count`. A library without a slash in its name is looked for in
 * `script_folder`, and then among the plugins that were installed with this program. */
bool plugin_load(struct arena *arena, struct plugin *plugin, const char *library,
                 const char *symbol, const char *script_folder, struct error *error);
/* Whether this process has loaded any. */
bool plugins_are_loaded(void);

/* Whether struct weir_value can hold a type. */
bool plugin_takes_type(const struct type *type);

/* A call of a scalar or table function, whose arguments have the declared types. The latter gives
 * an ARRAY of ROWs. One that blocks cannot be evaluated: the planner gives it to a
 * BLOCKING_CALL_OPERATOR. */
const struct expr *plugin_call(struct arena *arena, struct plugin *plugin,
                               const struct expr *const *args, const char *where,
                               struct error *error);
/* The function, if the expression itself is a call of one that blocks. Otherwise NULL. */
const struct plugin *plugin_blocking_in(const struct expr *expr);
/* Whether it calls a table function, at any depth. */
bool plugin_gives_rows_in(const struct expr *expr);

/* One place where a job calls a process function, or a blocking one. */
struct plugin_use {
    const struct plugin *plugin;
    const char *where;
    const struct expr *const *constants; /* a process function's arguments, as literals */
    const char *uid;                     /* or NULL */
};

/* Gives the key, the function's result, and the time if there is a time column. */
struct process_spec {
    struct plugin_use use;
    const struct type *input;
    struct column_list key;
    struct column_list columns; /* those of plugin->input */
    uint32_t time_column;       /* or NO_COLUMN */
    enum bad_rows bad_rows;
    const struct zone *zone;
};
extern const struct operator_class PROCESS_OPERATOR;

/* Gives the input's columns and the function's result, in the input's order. */
struct blocking_call_spec {
    struct plugin_use use;
    const struct type *input;
    struct column_list arguments;
    uint32_t guard_column; /* unless it is TRUE, the result is NULL; or NO_COLUMN */
    uint32_t thread_count; /* for each subtask */
    int64_t timeout_ns;
    enum bad_rows bad_rows;
    const struct zone *zone;
};
extern const struct operator_class BLOCKING_CALL_OPERATOR;
