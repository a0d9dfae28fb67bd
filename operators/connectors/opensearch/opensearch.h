/* A sink for OpenSearch and Elasticsearch, over the bulk API.
 *
 * 1. One request is under way at a time, and it has one change of each document at most. What it
 *    left undone is sent again before anything newer.
 * 2. A document's version is the time of its request, so the server refuses a request of a killed
 *    run, or one that timed out, if that arrives after a later one.
 * 3. A row without a key gets an id as it is first sent, so sending it again adds no document. */
#pragma once

#include "checkpoint/protocol/sink_writer.h"
#include "operators/connectors/common/table.h"

extern const struct option_spec OPENSEARCH_OPTIONS[];

enum rejected_rows { REJECTED_FAIL, REJECTED_SKIP, REJECTED_KEEP };

struct opensearch_sink {
    const struct table_definition *table;
    struct encoder encoder;
    const struct expr *index; /* a STRING that is never NULL */
    struct slice delimiter;
    /* Of the key's columns, those before this one may not hold the delimiter. */
    uint32_t guarded_count;
    enum rejected_rows rejected_rows;
    /* For partial updates: the document that sets the table's own fields to null. Otherwise empty.
     */
    struct slice eraser;
    bool is_cumulative; /* a partial update may leave out what an earlier one has set */
};

/* A record is three fields of bytes: the index; the id, or NULL; the document, or NULL to delete.
 */
extern const struct operator_class OPENSEARCH_SINK_OPERATOR;
extern const struct sink_writer_class OPENSEARCH_WRITER;

/* index.c: the option `index` as an expression over the sink's input. */
const struct expr *opensearch_plan_index(struct arena *arena, const struct sink_spec *sink,
                                         const struct zone *zone, struct error *error);
