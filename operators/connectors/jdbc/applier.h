/* Applies a sink's records to its table, within the caller's transaction. Changes are reduced to
 * the last for each key. */
#pragma once

#include "operators/connectors/jdbc/records.h"
#include "operators/connectors/jdbc/relation.h"

struct jdbc_applier {
    struct jdbc_session *session;
    struct jdbc_relation relation;
    struct jdbc_layout layout;
    const char *column_names; /* quoted, as the layout has them */
    struct jdbc_column *columns;
    const char *insert, *delete; /* the dialect's */
};

/* Describes the table, checks that it has the columns, and builds the statements. */
bool jdbc_applier_open(struct jdbc_applier *applier, struct jdbc_session *session,
                       struct arena *arena, struct jdbc_layout layout, struct error *error);
/* The quoted names of the layout's first columns, with commas between. */
const char *jdbc_applier_names(const struct jdbc_applier *applier, struct arena *arena,
                               uint32_t count);

/* A dialect's `insert_lines`, by way of its `write_changes`. */
bool jdbc_applier_insert_as_changes(const struct jdbc_applier *applier, struct arena *arena,
                                    struct slice lines, struct error *error);

bool jdbc_applier_apply(const struct jdbc_applier *applier, struct slice records,
                        struct error *error);

/* Hears of a record that the server rejects even by itself. Returns whether to go on. */
typedef bool jdbc_rejection(void *context, struct slice record, const char *reason,
                            struct error *error);
/* The slow way, after session->rejected_row: halves what is rejected, down to single records. */
bool jdbc_applier_bisect(const struct jdbc_applier *applier, struct slice records,
                         jdbc_rejection *rejected, void *context, struct error *error);
