/* Change capture: a database's tables, as a snapshot and then as they change.
 *
 *     cdc.c      the connectors, with options.c        tables.c    which tables, and their passes
 *     reader.c   the start, marks and outages          scanner.c   a pass, in chunks of keys
 *     rows.c     from the database's text to changes   postgres/, mysql/   each one's log
 *
 * The log is read from the start, beside the snapshot, and source/changes.h merges the two. So the
 * database keeps no log for a long snapshot, and no chunk needs a lock or a view that outlasts it.
 * Whatever changes rows without logging them is mended by another pass.
 *
 * A position is a number that rises along one server's log.
 */
#pragma once

#include "operators/connectors/common/retry.h"
#include "operators/connectors/jdbc/relation.h"
#include "operators/connectors/source/changes.h"

enum start_mode {
    START_INITIAL,
    START_SNAPSHOT, /* and no log */
    START_LATEST,
    START_COMMITTED,
    START_EARLIEST,
    START_TIMESTAMP,
    START_SPECIFIC,
};

struct capture_config {
    const struct log_class *log;
    const struct table_definition *table;
    struct column_list columns; /* that the job reads */
    struct connector_settings settings;
    const struct zone *zone; /* for a time that has one on just one side */
    enum start_mode mode;
    bool feeds_state;
    /* By letter case, and then without. */
    const struct regexp *schema_patterns[2],
        *table_patterns[2]; /* MySQL's databases are its schemas */
};

/* A table as the catalog lists it. */
struct listed_table {
    const char *identity;      /* the same for as long as the log means the same rows by it */
    const char *schema, *name; /* that the patterns match: a partition has those of its root */
    const char *quoted;
    const char *from;  /* for a SELECT of its own rows */
    const char *stamp; /* changes when it must be described again; or NULL for each time */
    /* Its rows may have changed behind the log if the first has changed, or else both the storage
     * and the edition of a column that is read. Those are " number:edition" for each. */
    const char *edition, *column_editions, *storage;
};

struct captured {
    uint32_t index;
    struct arena arena; /* of what follows, up to the pass */
    struct listed_table listed;
    bool is_gone;
    struct jdbc_relation relation;
    struct jdbc_column *key, *columns; /* the latter are those that the job reads */
    uint32_t key_count;
    bool key_has_index;
    struct bytes definitions; /* fields: the name and type of each of both */
    struct bytes layout;      /* the log's own */
    uint32_t hidden_count;    /* of columns that only the log has, at the end */
    /* A pass sees all that the log says of it up to here, so that is passed over. */
    uint64_t passed_position;

    int64_t swept_ms; /* when the rows went that the end of its pass deletes */
    uint32_t pass;
    enum { PASS_NONE, PASS_WAITING, PASS_SETTLING, PASS_SCANNING } pass_state;
    struct bytes done_to, taken_to; /* keys, as fields; empty for the table's start */
    bool is_splitting, is_all_taken;
    int64_t stride; /* of a whole-number key that has few gaps: about what a chunk spans; or zero */
};

/* The column of each of a row's texts: the key's, and then those that the job reads. */
static inline const struct jdbc_column *captured_column(const struct captured *table, uint32_t i)
{
    return i < table->key_count ? &table->key[i] : &table->columns[i - table->key_count];
}

struct capture {
    struct source *source; /* NULL while planning */
    const struct capture_config *config;
    const struct log_class *class;
    void *log;
    struct arena arena;
    struct arena scratch;   /* emptied after each step */
    struct arena row_arena; /* and this after each row */
    const struct jdbc_server *server;
    struct jdbc_session control; /* for the catalog */
    bool ignores_case;           /* in names of tables */
    struct retry retry;
    bool is_connected, has_ended;

    struct captured **tables;
    uint32_t table_count;
    uint64_t listed_position; /* when they were last listed */
    struct scanner *scanner;

    struct split *split;
    /* Serials since the last mark: of the log's current event, of the last change that was sent,
     * and of the last event of the last whole transaction. */
    uint64_t event_serial, sent_serial, whole_serial;
    bool has_moved; /* the log's own mark has, since the last that was sent */
    bool owes_mark;
    int64_t marked_ns, measured_ns;
    struct bytes key, old_key, fields, old_fields, note;
};

/* Of a column that the job reads. */
static inline const struct field *capture_field(const struct capture *capture, uint32_t column)
{
    return &capture->config->table->physical->fields[capture->config->columns.indexes[column]];
}

/* One kind of database. An error is transient if connecting again may clear it. The functions that
 * take an error may wait, but for `read`, and use the capture's `control`. */
struct log_class {
    const struct jdbc_driver *driver;
    const struct option_spec *options;
    const char *schema_option;    /* that holds the pattern */
    const char *parameter_prefix; /* of the options that are parameters of a URL */
    /* While planning, for options that depend on each other. */
    bool (*check_options)(const struct capture_config *, struct error *);
    void *(*create)(struct capture *);
    void (*destroy)(struct capture *);
    void (*leave)(
        struct capture *); /* optional: removes what was only for this run from the server */

    /* Appends the tables that match. It only looks, unless `prepares`: then it sees to it that the
     * log has all of their changes. */
    bool (*list)(struct capture *, bool prepares, struct listed_table **, uint32_t *count,
                 struct error *);
    /* A column has been retyped unless this text goes on from what it was. */
    const char *(*define)(struct arena *, const struct jdbc_column *);
    /* Checks a table that has been described. On success, it may set the layout of a new one. */
    bool (*adopt)(struct capture *, struct captured *, struct error *);
    /* Optional: refuses a table that is no longer listed only for want of a right. */
    bool (*check_gone)(struct capture *, const struct captured *, struct error *);
    /* All that a query has seen so far lies before it. */
    bool (*position_now)(struct capture *, uint64_t *position, struct error *);
    /* Whether queries see all that was in the log at the last call that `begins`. */
    bool (*settle)(struct capture *, bool begins, bool *is_settled, struct error *);

    /* Checks the server's settings. Then on a fresh start, chooses where to begin. */
    bool (*check)(struct capture *, struct error *);
    bool (*begin)(struct capture *, struct error *);
    /* A mark is the place after the last whole transaction. It is part of the stored format. */
    void (*write_mark)(struct capture *, struct bytes *memo, uint64_t *offset);
    void (*read_mark)(struct capture *, struct slice memo);
    /* From the mark, if the server can go on from there. */
    bool (*connect)(struct capture *, struct error *);
    void (*disconnect)(struct capture *);
    /* Takes about a chunk's worth of what has come. */
    bool (*read)(struct capture *, bool *moved, struct error *);
    /* Whether the log has been read up to a position_now, which was `waited_ns` ago. */
    bool (*has_reached)(struct capture *, uint64_t position, int64_t waited_ns);
    /* Optional, in each step, also without room. A checkpoint covers the mark with that offset. */
    bool (*tend)(struct capture *, struct error *);
    void (*acknowledge)(struct capture *, uint64_t offset);
    /* Every few seconds. */
    bool (*measure)(struct capture *, uint64_t *held_bytes, struct error *);
    bool logs_ddl; /* so the tables need not be listed then */
    bool has_slot; /* which a job without checkpoints loses with its connection */
};

extern const struct option_spec POSTGRES_CDC_OPTIONS[], MYSQL_CDC_OPTIONS[];
extern const struct log_class POSTGRES_LOG, MYSQL_LOG;
extern const struct reader_class CAPTURE_READER;

/* cdc.c */
const struct jdbc_server *capture_server(struct arena *arena, const struct capture_config *config,
                                         struct error *error);
const char *capture_option(const struct capture *capture, const char *key);
/* Without a name, whether any table of the schema could. */
bool capture_matches(struct capture *capture, const char *schema, const char *name);

/* reader.c. The log calls the first for each event that may give changes, and then the second for
 * each of those, from zero on. False says that it was sent before the last restart. */
bool capture_begin_event(struct capture *capture);
bool capture_is_new(const struct capture *capture, uint32_t place);
/* What is sent next is the last that this change gives. */
void capture_count(struct capture *capture, uint32_t place);
/* The log's own mark has moved past all events so far. */
void capture_end_transaction(struct capture *capture);
/* One statement, or without a list of parameters, several. The rows last for the step. */
const struct jdbc_rows *capture_query(struct capture *capture, const char *sql,
                                      const char *const *parameters, struct error *error);

/* tables.c */
void tables_restore(struct capture *capture);
void tables_free(struct capture *capture);
/* Takes in new tables, lets go of those that are gone, and refuses columns that have changed. */
bool tables_refresh(struct capture *capture, struct error *error);
/* For a fresh start: refuses what that would, before it changes anything, and then prepares them.
 */
bool tables_check(struct capture *capture, struct error *error);
/* Refuses an empty list. */
bool tables_list(struct capture *capture, bool prepares, struct listed_table **listed,
                 uint32_t *count, struct error *error);
/* One that is not gone, or NULL. */
struct captured *tables_find(const struct capture *capture, const char *identity);
void table_send_note(struct capture *capture, struct captured *table, enum change_kind kind);
/* Without snapshots, it does nothing. One that is ahead of the log passes over what lies between.
 */
void table_begin_pass(struct capture *capture, struct captured *table, bool is_ahead);
/* Begins the pass that the source wants, if any. */
void tables_grant_pass(struct capture *capture);
void table_end_pass(struct capture *capture, struct captured *table);
/* It counts itself as that change of the current event. */
void table_truncate(struct capture *capture, struct captured *table, uint32_t place,
                    int64_t time_ms);
/* "column `x` of shop.orders `what`", and what to do. Returns false. */
bool table_refuse_column(const struct captured *table, const char *column, const char *what,
                         struct error *error);

/* rows.c */
struct row_texts {
    struct value *texts;
    bool *lacks; /* or NULL */
    /* Or NULL. Where it is true, a column has its value already, in place of its text. */
    const bool *are_values;
};

void capture_send_found(struct capture *capture, const struct captured *table, struct value *texts);
/* Either row may have no texts. An old row that lacks any has only its key. */
void capture_send_logged(struct capture *capture, const struct captured *table, int64_t time_ms,
                         struct row_texts old, struct row_texts new);

/* scanner.c */
struct scanner *scanner_new(struct capture *capture);
void scanner_free(struct scanner *scanner);
/* Abandons the chunks of a table, or of all if it is NULL. */
void scanner_abandon(struct scanner *scanner, struct captured *table);
bool scanner_step(struct scanner *scanner, bool *moved, struct error *error);
bool scanner_is_busy(const struct scanner *scanner);
