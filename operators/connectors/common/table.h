/* What connectors share in reading a table's definition. */
#pragma once

#include "operators/connectors/connector.h"

/* The options of every table, whatever its connector. */
extern const struct option_spec TABLE_OPTIONS[];

/* Adds the table's place and name to a message that lacks them. Returns false. */
bool table_blame(const struct table_definition *table, struct error *error);
/* On a worker: fails the job, with a message that is blamed on the table. */
void table_fail(struct op *op, const struct table_definition *table, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* "job.sql:3:5: 'key' is 'value', but must be `wanted`". Returns false. */
bool table_refuse(const struct option_pair *pair, const char *wanted, struct error *error);

/* The format that the option `key` names: "format", "key.format" or "value.format". `prefix`
 * receives what its options start with. */
const struct format *table_format(struct arena *arena, const struct table_definition *table,
                                  const char *key, const char **prefix, struct error *error);
/* The table's 'format', which must have a framing. */
const struct format *table_stream_format(struct arena *arena, const struct table_definition *table,
                                         struct error *error);
/* A request for records with some of the physical columns, whose names lose `name_prefix` if that
 * is not NULL. It has no paths. */
struct format_request table_format_request(struct arena *arena,
                                           const struct table_definition *table,
                                           const struct connector_settings *settings,
                                           const char *prefix, struct column_list columns,
                                           const char *name_prefix);

/* Asks the format that the option `key` names for its columns, if it can tell. */
bool table_infer(struct arena *arena, const struct table_definition *table,
                 const struct connector_settings *settings, const char *key,
                 const struct container_file *file, struct inferred *inferred, struct error *error);

/* What the table's format writes for a value that an update left unchanged. Empty for none. */
struct slice table_placeholder(struct arena *arena, const struct table_definition *table);

/* Refuses a metadata column whose key names no field of `offered`, a ROW or NULL. A source also has
 * its format's metadata. For a sink, the virtual ones do not count. */
bool table_check_metadata(const struct table_definition *table, const struct type *offered,
                          bool is_sink, struct error *error);
/* For a sink: checks its metadata columns, and for each field of `offered` that one of them gives,
 * sets that place of `values` to an expression over the sink's input, of the field's type. */
bool table_plan_metadata(struct arena *arena, const struct table_definition *table,
                         const struct connector_settings *settings, const struct type *offered,
                         const struct expr **values, struct error *error);
/* Has a bit for each field of `offered` that a metadata column names. */
uint32_t table_metadata_mask(const struct table_definition *table, const struct type *offered);
struct field table_stored_column(const struct table_definition *table, uint32_t column);

/* The place of `column` in the list, or NO_COLUMN. */
uint32_t column_list_find(struct column_list list, uint32_t column);
/* The columns from 0 to `count` - 1 that are not in `except`. */
struct column_list column_list_except(struct arena *arena, uint32_t count,
                                      struct column_list except);

/* For writing a sink's physical columns, but for those in `except`, in the table's 'format'. */
bool table_plan_encoder(struct arena *arena, const struct table_definition *table,
                        const struct connector_settings *settings, struct column_list except,
                        struct encoder *encoder, struct error *error);
/* The encoder's columns of a batch. */
const struct batch *table_encoder_view(struct arena *arena, const struct encoder *encoder,
                                       const struct batch *batch);
