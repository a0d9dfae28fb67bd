/* A job as the engine sees it: operators, and the edges between them. A graph is read-only once
 * built. Every node runs at the job's parallelism. */
#pragma once

#include "dataplane/batch.h"

enum port {
    PORT_MAIN,
    PORT_REJECTS, /* rows that could not be read or computed, for a dead-letter table */
    PORT_COUNT,
};

enum routing {
    ROUTING_FORWARD, /* rows keep their group, and so their subtask */
    ROUTING_KEYED,   /* rows take the group of their key; with no key column, that is group 0 */
};

struct node_input {
    const struct node *from;
    enum port port;
    enum routing routing;
    struct column_list key;
    /* What the columns are and how they are stored. Saved in-flight rows are only replayed onto an
     * edge with the same text. */
    const char *signature;
};

struct name_list {
    uint32_t count;
    const char *const *names;
};

/* An aggregate or an input column, which is matched by itself. */
struct outline_part {
    const char *name;  /* "SUM(amount)" */
    const char *types; /* by representation */
    uint32_t width_count;
    const uint32_t *widths;
    uint32_t layout;    /* of a column's values */
    uint32_t kin;       /* aggregates with the same one, unless it is zero, share their state */
    const char *recipe; /* from which the operator can tell how it was stored */
    bool may_be_null;   /* not stored: a column that the rows from before an edit can do without */
};

struct part_list {
    uint32_t count;
    struct outline_part *items;
};

/* An identity without what state can be carried across: the lists of aggregates and the kinds of
 * lookups, here and upstream, and a source's name. */
struct outline {
    const char *meaning; /* NULL or empty if the node has no outline */
    const char *premises;
    uint32_t width_count;
    const uint32_t *widths;
    struct part_list calls;
    struct part_list columns; /* of its input, if it has just one */
    const char *routing;      /* of that input */
    /* These two are not stored. */
    bool stores_columns;        /* beside its aggregates, and `meaning` leaves them out */
    const char *why_none_added; /* or NULL, if an aggregate can start empty beside the others */
};

#define NO_PART UINT32_MAX

/* How a node's aggregates, or the columns that it stores beside them, differ from the saved ones.
 * Each array gives the place that a part had, or NO_PART. */
struct state_edit {
    const struct outline *saved;
    const uint32_t *calls;
    const uint32_t *columns; /* NULL if none is stored, or they are as they were */
};

/* Decides which saved state, in-flight rows and staged output belong to a node after the job was
 * edited. A saved node matches if `meaning` is equal, its sources are all still among `sources`,
 * and no width has shrunk. Ties go to a shared sink, then to an equal `filter`. */
struct identity {
    /* What the node computes and stores (keys, aggregates, windows, stored columns), in terms of
     * the source columns. It leaves out filters, aliases, places in the plan, and whatever
     * `widths` covers. It is stored and shown, so it holds no secret. */
    const char *meaning;
    struct name_list sources;
    struct name_list sinks;
    const char *filter; /* the filters upstream, or NULL */
    /* One for each stored type, larger for a type that holds more in the same representation. */
    uint32_t width_count;
    const uint32_t *widths;
    /* What else its state rests on, or NULL. It is stored as a last line of `meaning`, and compared
     * if the checkpoint has that line. A source's says how far it reads, and may change. */
    const char *premises;
    /* Optional, for a source whose meaning has changed: whether it can go on from a saved one with
     * that meaning and these keys. */
    bool (*resumes)(const struct node *node, const char *meaning, struct name_list keys);
    struct outline outline; /* by which it matches where `meaning` does not */
};

/* What a node does with the retraction of a row that it never got. */
enum stray_effect {
    STRAYS_PASS,
    STRAYS_VANISH,  /* it only retracts what it has emitted */
    STRAYS_CORRUPT, /* likewise, but it subtracts the row from its results */
};

struct node {
    uint32_t index;     /* in graph.nodes */
    const char *name;   /* short, for people: "GroupAggregate(shop)" */
    const char *detail; /* one line for `weir explain`, or NULL */
    const struct operator_class *class;
    const void *spec; /* the class's own */
    struct shape outputs[PORT_COUNT];
    uint32_t input_count; /* zero for a source */
    struct node_input *inputs;
    struct identity identity;
    bool is_endless; /* some source of its rows has no end */
    bool ends_early; /* it may end before its input does: see early_end.h */
    bool retracts;   /* it may take back rows that it has given */
    enum stray_effect strays;
    /* Its state has the rows that it has given and not taken back, by these of their columns. */
    bool holds_rows;
    struct column_list held_key;
    bool relays;        /* it only filters, projects, merges or reorders changes */
    bool takes_upserts; /* a sink whose table keeps a row for each key */
};

struct graph {
    uint32_t node_count;
    struct node **nodes; /* each after its inputs */
};
