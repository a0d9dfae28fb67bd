#include "operators/relational/match/attempts.h"

#include "operators/relational/evaluate.h"

/* An attempt that is offered a row, which it passes from one variable to the next. */
struct offer {
    const struct attempt *attempt;
    uint32_t variable, count; /* ATTEMPT_COMPLETE once it goes no further */
    uint16_t row;
    struct attempt *results, **place; /* in order of preference; where the next one goes */
};

/* One row of each of some keys. */
struct wave {
    struct matcher *matcher;
    struct partition *const *partitions;
    const struct batch *rows; /* the operands before the slots */
    uint32_t offer_count;
    struct offer *offers;
};

void matcher_open(struct matcher *matcher, struct op *op)
{
    const struct match_spec *spec = op->spec;
    const struct pattern *pattern = &spec->pattern;
    *matcher = (struct matcher){op, spec, type_shape(&op->arena, pattern->operands)};
    struct bytes slots = {0};
    for (uint32_t c = matcher->operands.count - pattern->slot_count; c < matcher->operands.count;
         c++)
        field_append(&slots, matcher->operands.layouts[c],
                     (struct value){.null = !pattern->operands->fields[c].type->not_null});
    matcher->first_slots = arena_take(&op->arena, &slots);
    for (uint32_t v = 0; v < pattern->variable_count; v++) {
        if (pattern->variables[v].least)
            matcher->last_required = v;
    }
}

static void emit(struct matcher *matcher, const struct partition *partition,
                 const struct attempt *match, int64_t time_ms)
{
    const struct match_spec *spec = matcher->spec;
    output_add(&matcher->out, ROW_INSERT, partition->group, operator_now_ns(matcher->op));
    output_encoded(&matcher->out, partition->key, spec->key.count);
    output_encoded(&matcher->out, (struct slice){match->slots, match->head.slots_size},
                   spec->pattern.slot_count);
    output_value(&matcher->out, (struct value){.i64 = time_ms * 1000});
}

static void reject(struct matcher *matcher, const struct partition *partition,
                   const struct attempt *match)
{
    struct op *op = matcher->op;
    const struct pattern *pattern = &matcher->spec->pattern;
    const char *reason = arena_printf(
        op->scratch, "AFTER MATCH SKIP goes to %s, which %s",
        pattern->variables[pattern->skip_variable].name,
        match->head.resume_row < 0 ? "has no row in this match"
                                   : "is the first row of this match, so it would never end");
    reject_record(op, matcher->spec->bad_rows, partition->group, op->node->name, pattern->where,
                  reason, slice_of(""));
}

static void release(struct matcher *matcher, struct partition *partition, int64_t time_ms)
{
    for (const struct attempt *match;
         (match = partition->attempts) && match->head.variable == ATTEMPT_COMPLETE;) {
        if (match->head.resume_row > match->head.first_row)
            emit(matcher, partition, match, time_ms);
        else
            reject(matcher, partition, match);
        do
            partition->attempts = partition->attempts->next;
        while (partition->attempts && partition->attempts->head.first_row < match->head.resume_row);
    }
}

void matcher_expire(struct matcher *matcher, struct partition *partition, int64_t time_ms)
{
    for (const struct attempt *first; (first = partition->attempts);) {
        int64_t deadline_ms = attempt_deadline_ms(&matcher->spec->pattern, first->head.first_ms);
        if (deadline_ms > time_ms)
            return;
        partition->attempts = first->next;
        release(matcher, partition, deadline_ms == TIME_MAX ? partition->last_ms : deadline_ms);
    }
}

/* The row's columns and its lags. This moves the lags on. */
static const struct batch *with_lags(const struct matcher *matcher,
                                     struct partition *const *partitions, const struct batch *input)
{
    struct arena *arena = matcher->op->scratch;
    struct column_list columns = matcher->spec->columns, lags = matcher->spec->pattern.lags;
    struct batch *rows = batch_like(arena, input, columns.count + lags.count);
    for (uint32_t c = 0; c < rows->column_count; c++)
        rows->columns[c] = c < columns.count ? input->columns[columns.indexes[c]]
                                             : column_repeat(arena, matcher->operands.layouts[c],
                                                             VALUE_NULL, rows->rows);
    if (!lags.count)
        return rows;
    for (uint32_t row = 0; row < rows->rows; row++) {
        if (partitions[row]->lags.size)
            row_decode(partitions[row]->lags.data, rows->columns + columns.count, lags.count, row);
    }
    const struct slice *next = rows_encode(arena, rows, lags);
    for (uint32_t row = 0; row < rows->rows; row++)
        partitions[row]->lags = next[row];
    return rows;
}

static void add_offer(struct wave *wave, const struct attempt *attempt, uint32_t row)
{
    struct offer *offer = &wave->offers[wave->offer_count++];
    *offer = (struct offer){attempt, attempt->head.variable, attempt->head.count, (uint16_t)row};
    offer->place = &offer->results;
    if (offer->variable == ATTEMPT_COMPLETE) {
        offer->results = arena_copy(wave->matcher->op->scratch, attempt, sizeof *attempt);
        offer->results->next = NULL;
    }
}

static void make_offers(struct wave *wave)
{
    struct matcher *matcher = wave->matcher;
    uint32_t rows = wave->rows->rows;
    size_t count = rows;
    for (uint32_t row = 0; row < rows; row++) {
        for (const struct attempt *each = wave->partitions[row]->attempts; each; each = each->next)
            count++;
    }
    matcher->budget -= (int64_t)count;
    wave->offers = arena_alloc(matcher->op->scratch, count * sizeof *wave->offers);
    struct attempt *fresh = arena_alloc(matcher->op->scratch, rows * sizeof *fresh);
    for (uint32_t row = 0; row < rows; row++) {
        const struct partition *partition = wave->partitions[row];
        for (const struct attempt *each = partition->attempts; each; each = each->next)
            add_offer(wave, each, row);
        fresh[row] = (struct attempt){{partition->row_count, partition->last_ms, -1},
                                      matcher->first_slots.data};
        add_offer(wave, &fresh[row], row);
    }
}

static int64_t resume_row(const struct pattern *pattern, const struct offer *offer, int64_t row)
{
    const struct attempt_head *head = &offer->attempt->head;
    if (pattern->skip == SKIP_TO_NEXT_ROW)
        return head->first_row + 1;
    if (pattern->skip == SKIP_PAST_LAST_ROW)
        return row + 1;
    bool is_target = offer->variable == pattern->skip_variable &&
                     (pattern->skip == SKIP_TO_LAST || offer->count == 0);
    return is_target ? row : head->resume_row;
}

static void take_row(const struct wave *wave, struct offer *offer, struct slice slots)
{
    const struct matcher *matcher = wave->matcher;
    const struct pattern *pattern = &matcher->spec->pattern;
    const struct pattern_variable *variable = &pattern->variables[offer->variable];
    /* It stops short of an unbounded variable's `most`. */
    uint32_t count = MIN(offer->count + 1, PATTERN_UNBOUNDED - 1);
    bool is_complete = offer->variable >= matcher->last_required && count >= variable->least;
    struct attempt *taken = arena_alloc(matcher->op->scratch, sizeof *taken);
    *taken = (struct attempt){{offer->attempt->head.first_row, offer->attempt->head.first_ms,
                               resume_row(pattern, offer, wave->partitions[offer->row]->row_count),
                               is_complete ? ATTEMPT_COMPLETE : offer->variable, count, slots.size},
                              slots.data,
                              *offer->place};
    *offer->place = taken;
    if (!variable->is_reluctant)
        offer->place = &taken->next;
}

static void pass_on(const struct pattern_variable *variable, struct offer *offer, bool fits)
{
    bool passes = offer->count >= variable->least && !(fits && variable->is_greedy);
    offer->variable = passes ? offer->variable + 1 : ATTEMPT_COMPLETE;
    offer->count = 0;
}

static const struct batch *operands_of(const struct wave *wave, struct offer *const *offers,
                                       uint32_t count)
{
    struct arena *arena = wave->matcher->op->scratch;
    struct shape shape = wave->matcher->operands;
    uint32_t first_slot = wave->rows->column_count;
    uint16_t *rows = arena_alloc(arena, count * sizeof *rows);
    for (uint32_t i = 0; i < count; i++)
        rows[i] = offers[i]->row;
    const struct batch *gathered = batch_gather(arena, wave->rows, rows, count);
    struct batch *batch = batch_like(arena, gathered, shape.count);
    for (uint32_t c = 0; c < shape.count; c++)
        batch->columns[c] =
            c < first_slot ? gathered->columns[c] : column_new(arena, shape.layouts[c], count);
    for (uint32_t i = 0; i < count; i++)
        row_decode(offers[i]->attempt->slots, batch->columns + first_slot, shape.count - first_slot,
                   i);
    return batch;
}

/* Up to a batch of offers that have all come to this variable. */
static bool judge(const struct wave *wave, const struct pattern_variable *variable,
                  struct offer *const *offers, uint32_t count)
{
    struct op *op = wave->matcher->op;
    const struct match_spec *spec = wave->matcher->spec;
    struct calc_spec calc = {spec->pattern.operands, variable->condition, spec->pattern.slot_count,
                             variable->slots,        spec->bad_rows,      spec->zone};
    uint16_t kept[BATCH_ROWS];
    const struct batch *taken = calc_apply(op, &calc, operands_of(wave, offers, count), NULL, kept);
    if (!taken)
        return false;
    const struct slice *slots = rows_encode_all(op->scratch, taken);
    for (uint32_t i = 0, next = 0; i < count; i++) {
        bool fits = next < taken->rows && kept[next] == i;
        if (fits && offers[i]->count < variable->most)
            take_row(wave, offers[i], slots[next]);
        next += fits;
        pass_on(variable, offers[i], fits);
    }
    return true;
}

static bool offer_to(const struct wave *wave, uint32_t index)
{
    const struct pattern_variable *variable = &wave->matcher->spec->pattern.variables[index];
    struct offer *chosen[BATCH_ROWS];
    uint32_t count = 0;
    for (struct offer *offer = wave->offers; offer < wave->offers + wave->offer_count; offer++) {
        if (offer->variable != index)
            continue;
        if (offer->count == variable->most && !variable->is_greedy) {
            pass_on(variable, offer, false);
            continue;
        }
        chosen[count++] = offer;
        if (count == BATCH_ROWS) {
            if (!judge(wave, variable, chosen, count))
                return false;
            count = 0;
        }
    }
    return !count || judge(wave, variable, chosen, count);
}

/* Makes the results of one row's offers its key's attempts. Returns the next row's first offer. */
static const struct offer *collect(const struct wave *wave, const struct offer *offer)
{
    uint16_t row = offer->row;
    struct attempt **end = &wave->partitions[row]->attempts, **of_same_row = end;
    int64_t first_row = -1;
    for (; offer < wave->offers + wave->offer_count && offer->row == row; offer++) {
        for (struct attempt *result = offer->results, *next; result; result = next) {
            next = result->next;
            if (result->head.first_row != first_row)
                of_same_row = end;
            else if ((*of_same_row)->head.variable == ATTEMPT_COMPLETE)
                continue;
            first_row = result->head.first_row;
            *(result->head.variable == ATTEMPT_COMPLETE ? of_same_row : end) = result;
            end = &result->next;
        }
    }
    *end = NULL;
    return offer;
}

static bool check_limit(const struct matcher *matcher, const struct partition *partition,
                        const struct batch *input, uint32_t row)
{
    const struct match_spec *spec = matcher->spec;
    uint32_t count = 0;
    for (const struct attempt *each = partition->attempts; each; each = each->next)
        count++;
    if (count <= spec->most_attempts)
        return true;
    struct error error = {0};
    error_set(&error,
              "%s: MATCH_RECOGNIZE has more than %u partial matches for one key; add WITHIN, let "
              "fewer rows begin the pattern, or raise 'limits.partial-matches'. The row was %s",
              spec->pattern.where, spec->most_attempts,
              row_describe(matcher->op->scratch, "", spec->input, input, row, spec->zone).data);
    operator_fail(matcher->op, &error);
    return false;
}

bool matcher_advance(struct matcher *matcher, struct partition *const *partitions,
                     const struct batch *rows)
{
    for (uint32_t row = 0; row < rows->rows; row++)
        matcher_expire(matcher, partitions[row], partitions[row]->last_ms);
    struct wave wave = {matcher, partitions, with_lags(matcher, partitions, rows)};
    make_offers(&wave);
    for (uint32_t v = 0; v < matcher->spec->pattern.variable_count; v++) {
        if (!offer_to(&wave, v))
            return false;
    }
    const struct offer *offer = wave.offers;
    for (uint32_t row = 0; row < rows->rows; row++) {
        offer = collect(&wave, offer);
        partitions[row]->row_count++;
        release(matcher, partitions[row], partitions[row]->last_ms);
        if (!check_limit(matcher, partitions[row], rows, row))
            return false;
    }
    return !operator_has_failed(matcher->op);
}
