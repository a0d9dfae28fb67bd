/* For a reader that follows a database. It sends what the log and scans of the tables say of each
 * key, and the source keeps the rows and makes a changelog of them. So old rows are whole, whatever
 * the log has, and a table can be scanned while its log is read, in any pieces and more than once.
 *
 * 1. A pass is a scan of a whole table. A key that the log has spoken of since the pass began
 *    belongs to the log. Any other takes the row that the scan finds, and goes if it finds none.
 * 2. So the scan must see all that the log had said when the pass began, and a row that it finds is
 *    sent only when the log has said all that the scan could see.
 * 3. A row that lacks values waits, unseen, for a scan to find them.
 * 4. There is one split. Its memo is the last mark, a place in the log between two transactions,
 *    and its `line` is the `serial` of the last change.
 */
#pragma once

#include "operators/connectors/source/source.h"

/* For an error, after the table's name. */
#define KEY_IS_NOT_UNIQUE                                                                          \
    "has had two rows with the same PRIMARY KEY of the job, if only within a statement; give the " \
    "table a primary key, and start the job over with --fresh"

/* The ROW for source_request's `metadata`. */
const struct type *change_metadata(struct arena *arena, bool has_schema);

enum change_kind {
    CHANGE_FOUND, /* by a scan */
    CHANGE_PUT,
    CHANGE_DELETE,
    CHANGE_MARK,
    CHANGE_NOTE, /* this and the rest replace the table's note */
    CHANGE_BEGIN_PASS,
    CHANGE_REPEAT_PASS, /* begins one that source_wants_pass: the values that are kept still hold */
    CHANGE_END_PASS,
};

struct source_change {
    enum change_kind kind;
    uint32_t table;  /* from zero on, with no gaps. A note introduces it */
    uint64_t serial; /* the reader's own: how far past the mark it is with this change */
    union {
        int64_t time_ms;
        uint64_t offset; /* of a mark, for `acknowledge` */
    };
    struct slice key;
    struct slice old_key; /* if a PUT changes the key; or else empty */
    /* The fields (dataplane/row.h) of `row_columns`; a mark's memo; or a note, which starts with
     * the three fields that name the table's database, schema and itself. */
    struct slice fields;
    struct slice lacks; /* empty, or a byte for each column: 1 if it is left out, as unchanged */
    /* What the row was, in case the source does not know it. `data` is NULL if that is not told. */
    struct slice old_fields;
    const char *fault; /* or NULL. The row is bad and counts as absent, and `fields` shows it */
    bool may_clash;    /* a PUT gives a row a key that the database does not keep unique */
};

/* In `open`, on a fresh start: adds the split at this mark. */
struct split *source_start_changes(struct source *source, const char *name, struct slice memo,
                                   uint64_t offset);
/* Copies a change. It leaves by the end of the reader's step. */
void source_send_change(struct source *source, struct split *split,
                        const struct source_change *change);

struct kept_table {
    struct slice note; /* `data` is NULL past the last table */
    uint32_t pass;     /* how many have begun */
    bool is_in_pass;
};

/* In `open`. */
struct kept_table source_kept_table(const struct source *source, uint32_t table);
/* Whether some table had rows that lack values after that many passes, and so needs another. */
bool source_wants_pass(const struct source *source, uint32_t *table, uint32_t *pass);
