/* weir's side of a callback: what it was given, how it ended, and values to and from it. */
#pragma once

#include "operators/plugin/plugin.h"

struct weir_call {
    const char *name;
    void *instance;
    struct arena *scratch;
    const struct weir_value *constants; /* of a process function */
    struct process *process;            /* during `process` and `on_timer` */
    struct table_rows *rows;            /* during `table` */
    /* The first failure. Unless it is only the row's, it fails the job. */
    bool is_bad_row;
    struct error error;
};

/* Cheaper than zeroing it. */
void call_init(struct weir_call *call, const char *name, void *instance, struct arena *scratch);
/* Calls the function's `open`, if it has one, and sets `instance`. */
bool call_open(struct weir_call *call, const struct weir_function *function);
/* The plugin broke a rule of weir.h, which fails the job for good. */
void call_misuse(struct weir_call *call, const char *format, ...) PRINTF_LIKE(2, 3);

struct weir_value value_for_plugin(const struct type *type, struct value value);
/* Bytes are not copied. A value that its type cannot hold fails the row. `what` names it. */
bool value_from_plugin(struct weir_call *call, const char *what, const struct type *type,
                       struct weir_value given, struct value *value);

/* Applies the policy to a call that failed, and clears its error. `record` shows what it was called
 * for. Returns false if the job has failed. */
bool call_report(struct weir_call *call, struct op *op, const struct plugin_use *use,
                 enum bad_rows policy, uint16_t group, const char *record);

/* table.c. Calls a table function, and gives its rows as an ARRAY in the call's scratch. */
bool table_call(struct weir_call *call, const struct plugin *plugin,
                const struct weir_value *arguments, struct value *value);
/* Its weir_emit. */
void table_rows_add(struct weir_call *call, const struct weir_value *columns);
