/* PostgreSQL's log, through a logical slot and the plugin pgoutput. A position is an LSN.
 *
 *     publication.c   the tables, and publishing them      pgoutput.c   the stream's messages
 *     slot.c          the slot, and what it is told
 */
#pragma once

#include "operators/connectors/cdc/capture.h"
#include "operators/connectors/jdbc/postgres/postgres.h"
#include "operators/connectors/jdbc/statement.h"

/* What the stream last said of a table. */
struct wal_relation {
    uint32_t oid;
    struct bytes message;
    struct captured *table; /* or NULL */
    uint32_t listed_count;  /* of the capture's tables, when that was sought */
    bool is_checked;
    uint32_t width;
    uint32_t *places; /* in a row of the log, of each of its texts; NULL until a row needs them */
};

struct wal {
    struct jdbc_session stream;
    const char *slot, *publication;
    bool may_borrow_slot_name; /* a publication that it has to create goes with the slot */
    bool commits_early; /* synchronous_commit is off, so a query may see what is not flushed yet */

    /* The mark. */
    const char *system; /* the server's identifier */
    uint64_t lsn;

    bool is_in_transaction;
    uint64_t commit_lsn;
    int64_t commit_ms;
    int64_t moved_ns, heard_ns;     /* when `lsn` last moved, and the last keepalive came */
    struct wal_relation *relations; /* in order of their ids */
    uint32_t relation_count;

    /* What the server is told. */
    uint64_t received_lsn, covered_lsn, confirmed_lsn;
    uint64_t *covered; /* by the last checkpoints, as a ring */
    uint32_t delay;
    uint64_t checkpoint_count, last_checkpoint;
    int64_t told_ns;
    bool owes_reply, wants_keepalive;

    char *open_transactions; /* that a pass waits for; on the heap */
};

/* publication.c */
bool wal_list(struct capture *capture, bool prepares, struct listed_table **listed, uint32_t *count,
              struct error *error);
bool wal_adopt(struct capture *capture, struct captured *table, struct error *error);

/* pgoutput.c */
bool wal_read(struct capture *capture, bool *moved, struct error *error);
void wal_forget_relations(struct wal *wal);
