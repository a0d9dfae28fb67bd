/* Top-N of each key, kept up to date.
 *
 * 1. Input that only inserts keeps N rows a key, and one that retracts keeps them all.
 * 2. A change is reported first, and made by the call that reports the last of it. In between, the
 *    group's progress counts the ranks that are done.
 * 3. Ranks here count from zero, and a range of them leaves out its end.
 */
#include "operators/relational/rank/leaders.h"
#include "operators/relational/rows/single.h"

/* A change of a top ten takes about ten, so a call gets through a few hundred of them. */
#define RANKS_PER_CALL (2 * (int64_t)WORK_PER_CALL)
/* A key with no more rows than this is read at one moment. */
#define HELD_RANKS_PER_CALL 128

struct top_n {
    struct keyed_rows keyed;
    struct single_rows best; /* in place of `keyed`, where one row a key is enough */
};

struct call {
    const struct top_n_spec *spec;
    struct collection *collection;
    struct arrivals arrivals;
    const bool *refused; /* NULL if the input retracts */
    struct output out;
    int64_t budget;
    uint64_t first, end; /* the ranks that are emitted */
};

/* An input row that takes or leaves a rank. */
struct change {
    uint32_t row;
    struct entry *owner; /* NULL for a key's first row */
    bool retracts;
    uint64_t rank;
    uint64_t count; /* of the key's rows, before the change */
};

static bool keeps_one_row(const struct top_n_spec *spec)
{
    return !spec->input_retracts && spec->first_rank <= 1 && spec->last_rank == 1;
}

static void top_n_open(struct op *op)
{
    const struct top_n_spec *spec = op->spec;
    struct top_n *top = op->state;
    if (keeps_one_row(spec)) {
        single_rows_open(&top->best, op,
                         (struct single_options){.input = spec->input,
                                                 .key = spec->key,
                                                 .order = spec->order,
                                                 .emit_rank = spec->emit_rank,
                                                 .omits_old_rows = spec->omits_old_rows,
                                                 .ttl_ms = spec->ttl_ms,
                                                 .closing = spec->closing});
        return;
    }
    struct keyed_rows_options options = {
        .collection_count = 1,
        .collections = {{.name = "rows",
                         .type = spec->input,
                         .key = spec->key,
                         .sorted = true,
                         .by_content = spec->input_retracts,
                         .ttl_ms = spec->ttl_ms}},
        .closing = spec->closing,
        .owner_extra_bytes = spec->input_retracts ? 0 : sizeof(struct cutoff),
    };
    keyed_rows_open(&top->keyed, op, &options);
}

static void top_n_fire(struct op *op)
{
    if (keeps_one_row(op->spec))
        closings_delete_due(&((struct top_n *)op->state)->best.closings);
    else
        keyed_rows_free_closed(op);
}

/* A LIMIT has one key, and no later row can take the place of one that it has. */
static void end_if_full(struct op *op)
{
    const struct top_n_spec *spec = op->spec;
    const struct top_n *top = op->state;
    if (!op->node->ends_early)
        return;
    const struct table *rows =
        keeps_one_row(spec) ? top->best.table : top->keyed.collections[0]->elements;
    if (table_count(rows) >= (uint64_t)spec->last_rank)
        operator_end_early(op);
}

/* Emits a stored row, or the input row for NULL. */
static void emit(struct call *call, const struct change *change, uint8_t kind,
                 const struct entry *stored, uint64_t rank)
{
    const struct batch *batch = call->arrivals.batch;
    output_add(&call->out, kind, batch->groups[change->row], batch->due_ns[change->row]);
    if (stored)
        output_encoded(&call->out, stored_fields(stored), batch->column_count);
    else
        output_input(&call->out, batch, change->row);
    if (call->spec->emit_rank)
        output_value(&call->out, (struct value){.i64 = (int64_t)rank + 1});
}

static struct entry *row_at(const struct call *call, const struct change *change, uint64_t rank)
{
    return rank < change->count ? collection_at(call->collection, change->owner, rank) : NULL;
}

/* Without the rank column, at most one row leaves the range and one enters it. */
static void report_members(struct call *call, const struct change *change)
{
    uint64_t rank = MAX(change->rank, call->first);
    const struct entry *leaving = row_at(call, change, change->retracts ? rank : call->end - 1);
    if (leaving)
        emit(call, change, ROW_DELETE, leaving, 0);
    if (!change->retracts && rank == change->rank) {
        emit(call, change, ROW_INSERT, NULL, 0);
        return;
    }
    const struct entry *entering = row_at(call, change, change->retracts ? call->end : rank - 1);
    if (entering)
        emit(call, change, ROW_INSERT, entering, 0);
}

/* Every rank from the change on gets another row. Returns whether all are done. */
static bool report_ranks(struct call *call, const struct change *change)
{
    struct progress_table *progress = &call->arrivals.keyed->progress;
    uint16_t group = call->arrivals.batch->groups[change->row];
    uint64_t rank = MAX(MAX(change->rank, call->first), progress_of(progress, group)->count);
    uint64_t end = MIN(call->end, change->count + !change->retracts);
    const struct entry *old = row_at(call, change, rank);
    const struct entry *above = rank > change->rank ? row_at(call, change, rank - 1) : NULL;
    for (; rank < end; rank++) {
        if (call->budget-- <= 0) {
            struct progress *saved = progress_change(progress, group);
            saved->paused = true;
            saved->count = rank;
            return false;
        }
        const struct entry *below = old ? collection_next(call->collection, old) : NULL;
        bool refilled = !change->retracts || below;
        if (old && !(refilled && call->spec->omits_old_rows))
            emit(call, change, refilled ? ROW_UPDATE_BEFORE : ROW_DELETE, old, rank);
        if (refilled)
            emit(call, change, old ? ROW_UPDATE_AFTER : ROW_INSERT,
                 change->retracts ? below : above, rank);
        above = old;
        old = below;
    }
    return true;
}

static bool report(struct call *call, const struct change *change)
{
    if (change->rank >= call->end)
        return true;
    if (call->spec->emit_rank)
        return report_ranks(call, change);
    report_members(call, change);
    return true;
}

static bool insert_row(struct call *call, uint32_t row, struct entry *owner)
{
    struct slice sort_key = call->arrivals.sort_keys[row];
    struct change change = {.row = row, .owner = owner};
    bool bounded = !call->spec->input_retracts;
    if (owner) {
        if (bounded && !leaders_admit(call->collection, owner, sort_key, call->end))
            return true;
        const struct entry *below = stored_seek(call->collection, owner, sort_key);
        change.count = collection_count(call->collection, owner);
        change.rank = below ? collection_rank(call->collection, below) : change.count;
    }
    if (!report(call, &change))
        return false;
    arrivals_add(&call->arrivals, row, owner);
    if (owner && bounded)
        leaders_trim(call->collection, owner, call->end);
    return true;
}

static bool retract_row(struct call *call, uint32_t row, struct entry *owner)
{
    struct entry *stored =
        owner ? stored_find(call->collection, owner, arrivals_fields(&call->arrivals, row), false)
              : NULL;
    if (!stored)
        return true;
    struct change change = {row, owner, true, collection_rank(call->collection, stored),
                            collection_count(call->collection, owner)};
    if (!report(call, &change))
        return false;
    stored_remove(call->collection, stored);
    return true;
}

/* Returns whether the row is finished. */
static bool take_row(struct call *call, uint32_t row)
{
    if (call->refused && call->refused[row])
        return true;
    struct entry *owner = arrivals_owner(&call->arrivals, row);
    if (call->spec->ttl_ms && !collection_purge(call->collection, &owner, &call->budget))
        return false;
    bool retracts = row_kind_retracts(call->arrivals.batch->kinds[row]);
    return retracts ? retract_row(call, row, owner) : insert_row(call, row, owner);
}

static uint32_t top_n_process(struct op *op, uint32_t input UNUSED, const struct batch *offered)
{
    const struct top_n_spec *spec = op->spec;
    struct top_n *top = op->state;
    if (keeps_one_row(spec)) {
        single_rows_process(&top->best, op, offered);
        end_if_full(op);
        return offered->rows;
    }
    if (spec->last_rank < MAX(spec->first_rank, 1))
        return offered->rows;
    struct progress_table *progress = &top->keyed.progress;
    const struct batch *batch = progress_take(progress, op, offered);
    struct call call = {
        .spec = spec,
        .collection = top->keyed.collections[0],
        .arrivals = arrivals_open(top->keyed.collections[0], batch),
        .out = output_open(op),
        .budget = RANKS_PER_CALL,
        .first = (uint64_t)MAX(spec->first_rank, 1) - 1,
        .end = (uint64_t)spec->last_rank,
    };
    call.arrivals.sort_keys = sort_keys_encode(op->scratch, batch, spec->input, spec->order, NULL);
    if (spec->input_retracts)
        arrivals_encode_all(&call.arrivals);
    else
        call.refused = leaders_expect(&call.arrivals, spec->ttl_ms > 0);
    if (spec->input_retracts || spec->ttl_ms)
        call.arrivals.owners = NULL;
    uint32_t done = 0;
    for (; done < batch->rows && take_row(&call, done); done++)
        progress_finish_row(progress, batch->groups[done]);
    output_flush(&call.out);
    end_if_full(op);
    return progress_took(progress, batch, done);
}

static struct table *top_n_held_keys(struct op *op)
{
    struct top_n *top = op->state;
    return keeps_one_row(op->spec) ? top->best.table : top->keyed.owners;
}

static uint64_t top_n_read_held(struct op *op, const struct entry *key, uint64_t first,
                                struct held_rows *rows)
{
    const struct top_n_spec *spec = op->spec;
    if (keeps_one_row(spec)) {
        stored_append(rows, key, spec->emit_rank);
        return 0;
    }
    const struct collection *collection = ((struct top_n *)op->state)->keyed.collections[0];
    uint64_t rank = MAX(first, (uint64_t)MAX(spec->first_rank, 1) - 1);
    uint64_t end = MIN((uint64_t)spec->last_rank, collection_count(collection, key));
    const struct entry *row = rank < end ? collection_at(collection, key, rank) : NULL;
    for (uint32_t i = 0; rank < end && i < HELD_RANKS_PER_CALL; i++, rank++) {
        if (!entry_is_expired(collection->elements, row))
            stored_append(rows, row, spec->emit_rank ? rank + 1 : 0);
        row = collection_next(collection, row);
    }
    return rank < end ? rank : 0;
}

const struct operator_class TOP_N_OPERATOR = {
    .state_size = sizeof(struct top_n),
    .yields = true,
    .open = top_n_open,
    .restored = end_if_full,
    .process = top_n_process,
    .fire = top_n_fire,
    .held_keys = top_n_held_keys,
    .read_held = top_n_read_held,
};
