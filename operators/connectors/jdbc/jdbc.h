/* The jdbc connector: a table in a SQL database.
 *
 *     driver, postgres/, mysql/        what differs between databases
 *     server, session, relation        what the three parts share, with statement and scalars
 *     sink, records, writer, applier   the sink, and `marker` for its commits
 *     scan                             the bounded source
 *     lookup                           the client of lookup joins
 */
#pragma once

#include "operators/connectors/connector.h"

extern const struct option_spec JDBC_OPTIONS[];

struct jdbc_session;

/* Finds a table's columns and key. It waits, in a transaction. */
bool jdbc_infer(struct jdbc_session *session, struct arena *arena, const char *name,
                struct inferred *inferred, struct error *error);

bool jdbc_plan_sink(struct arena *arena, const struct sink_spec *sink,
                    const struct connector_settings *settings, struct node *node,
                    struct error *error);
bool jdbc_plan_scan(struct arena *arena, const struct scan_spec *scan,
                    const struct connector_settings *settings, struct node *node,
                    struct error *error);
bool jdbc_plan_lookup(struct arena *arena, const struct lookup_spec *lookup,
                      const struct connector_settings *settings, struct lookup_plan *plan,
                      struct error *error);
