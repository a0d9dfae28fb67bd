/* datagen's frame, for a connector that differs only in how it makes values. The frame numbers the
 * rows, paces them, shares them among the subtasks and resumes. */
#pragma once

#include "operators/connectors/datagen/generator.h"

/* The rows of an option table that the frame reads. */
#define DATAGEN_ROW_OPTIONS                                                                        \
    {"rows-per-second", OPTION_INTEGER, "10000",                                                   \
     "Rows come due at this rate in all, whether or not the job keeps up", .least = 1},            \
        {"number-of-rows", OPTION_INTEGER, NULL, "Ends the table"},                                \
        {"backlog-rows", OPTION_INTEGER, "0",                                                      \
         "This many rows come first, as fast as the job takes them"},                              \
        {"seed", OPTION_INTEGER, "0",                                                              \
         "Picks the random values, with the table's and the column's names", .least = INT64_MIN},  \
    {                                                                                              \
        "start-time", OPTION_TEXT, NULL,                                                           \
            "The time of the first row, such as `2024-03-01 00:00:00`; later rows follow at "      \
            "`rows-per-second`. Unset, time columns read the clock"                                \
    }

/* A connector's two functions. `name` is the connector's, and `plan_value` is the request's. */
bool datagen_describe(const char *name, value_planner *plan_value, struct arena *arena,
                      const struct table_definition *table,
                      const struct connector_settings *settings, struct table_traits *traits,
                      struct error *error);
bool datagen_plan(value_planner *plan_value, struct arena *arena, const struct scan_spec *scan,
                  const struct connector_settings *settings, struct node *node,
                  struct error *error);

/* A table's rows, for making them one at a time. */
struct datagen_spec;

struct datagen_spec *datagen_plan_table(value_planner *plan_value, struct arena *arena,
                                        const struct table_definition *table,
                                        const struct connector_settings *settings,
                                        struct error *error);
/* A physical column of any row. The row's time is `start-time`, or else the clock's. */
struct value datagen_value(const struct datagen_spec *spec, uint32_t column, uint64_t number,
                           struct arena *arena);
