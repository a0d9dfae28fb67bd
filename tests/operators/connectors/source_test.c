/* The source frame: splits, watermarks, acknowledgements, ids and typed rows. */
#include "tests/operators/connectors/source_rig.h"

static void rig_open(uint32_t parallelism, bool has_watermark, bool is_upsert)
{
    rig_open_for(parallelism, has_watermark, (struct source_request){.is_upsert = is_upsert});
}

/* A negative `second` sends no value. */
static void send(struct split *split, uint64_t offset, const char *key, int second)
{
    struct source_message message = {slice_of(key), .offset = offset,
                                     .extras = &(struct value){.i64 = (int64_t)offset}};
    if (second >= 0)
        message.value = slice_of(arena_printf(&rig.arena, "1970-01-01 00:00:%02d", second));
    source_send_message(rig.source, split, &message);
}

TEST(a_batch_is_cut_only_where_a_late_row_follows_a_moved_watermark)
{
    rig_open(1, true, false);
    struct split *a = add("a");
    settle();
    static const int SECONDS[] = {1, 5, 3, 5, 6, 7};
    for (uint64_t i = 0; i < COUNT_OF(SECONDS); i++)
        send(a, i, "0", SECONDS[i]);
    CHECK_TEXT(settle(), "+I(0,1,0) +I(0,5,1) w5 ! +I(0,3,2) +I(0,5,3) +I(0,6,4) +I(0,7,5) w7 ");
    rig_close();
}

TEST(a_split_that_has_given_nothing_holds_the_watermark_also_after_a_restore)
{
    rig_open(1, true, false);
    struct split *a = add("a");
    add("b");
    send(a, 41, "1", 9);
    CHECK_TEXT(settle(), "+I(1,9,41) ");
    stop();
    start();
    CHECK_INT(rig.restored[0]->start.offset, 42);
    send(rig.restored[0], 42, "1", 10);
    CHECK_TEXT(settle(), "+I(1,10,42) ");
    struct bytes holder = {0};
    CHECK(source_watermark_holder(&rig.ops[0], &holder));
    CHECK_TEXT(bytes_text(&holder), "b");
    bytes_free(&holder);
    send(rig.restored[1], 0, "2", 4);
    CHECK_TEXT(settle(), "+I(2,4,0) w4 ");
    rig_close();
}

TEST(a_split_is_idle_only_after_the_reader_has_found_nothing_for_the_timeout)
{
    rig_open(1, true, false);
    struct split *a = add("a"), *b = add("b");
    send(a, 0, "1", 9);
    settle();
    source_report_quiet(rig.source, b);
    rig.now_ns += 10 * NS_PER_SECOND; /* backpressure, after which it finds a row */
    send(b, 0, "2", 2);
    source_report_quiet(rig.source, b);
    CHECK_TEXT(settle(), "+I(2,2,0) w2 ");
    rig.now_ns += NS_PER_SECOND;
    source_report_quiet(rig.source, b);
    CHECK_TEXT(settle(), "w9 ");
    send(b, 1, "2", 3);
    CHECK_TEXT(settle(), "! +I(2,3,1) ");
    rig_close();
}

TEST(only_what_came_before_a_completed_snapshot_is_acknowledged)
{
    rig_open(1, false, false);
    struct split *a = add("a");
    send(a, 0, "1", 1);
    settle();
    send(a, 1, "1", 1);
    settle();
    rig.node.class->checkpointing(&rig.ops[0], 1);
    send(a, 2, "1", 1);
    CHECK_TEXT(settle(), "+I(1,1,2) ");
    rig.completed = 1;
    CHECK_TEXT(settle(), "ack a@2 ");
    rig.node.class->checkpointing(&rig.ops[0], 2);
    rig.node.class->checkpointing(&rig.ops[0], 3);
    rig.completed = 3;
    CHECK_TEXT(settle(), "ack a@3 ");
    rig_close();
}

TEST(a_spent_source_acknowledges_nothing_more)
{
    rig_open(1, false, false);
    send(add("a"), 0, "1", 1);
    settle();
    rig.stage.is_spent = true;
    rig.node.class->checkpointing(&rig.ops[0], 1);
    rig.completed = 1;
    CHECK_TEXT(settle(), "");
    rig_close();
}

TEST(an_upsert_message_without_a_value_deletes_and_a_bad_key_is_set_aside)
{
    rig_open(1, false, true);
    struct split *a = add("a");
    send(a, 5, "1", 1);
    send(a, 6, "x", 2);
    send(a, 8, "1", -1);
    CHECK_TEXT(settle(), "bad a@6 +U(1,1,5) -D(1,,8) ");
    rig_close();
}

TEST(splits_alternate_between_subtasks_and_one_without_any_finishes)
{
    rig_open(2, true, false);
    struct split *a = add("a");
    CHECK_TEXT(settle(), "idle ");
    struct split *b = add("b"), *c = add("c");
    CHECK(a->subtask == 0 && b->subtask == 1 && c->subtask == 0);
    CHECK(!source_has_room(rig.source, 0));
    source_end_split(rig.source, b);
    source_seal(rig.source);
    settle();
    CHECK(source_has_room(rig.source, 0));
    CHECK_INT(rig.node.class->poll(&rig.ops[0]), POLL_IDLE);
    CHECK_INT(rig.node.class->poll(&rig.ops[1]), POLL_DONE);
    rig_close();
}

TEST(a_reader_runs_out_of_room_while_the_worker_takes_nothing)
{
    rig_open(1, false, false);
    struct split *a = add("a");
    settle();
    size_t sent_bytes = 0;
    for (; source_has_room(rig.source, 0) && sent_bytes < 1 << 30;
         sent_bytes += SOURCE_CHUNK_BYTES) {
        memset(source_buffer(rig.source), '\n', SOURCE_CHUNK_BYTES);
        source_send_bytes(rig.source, a, SOURCE_CHUNK_BYTES);
    }
    CHECK(sent_bytes > 0 && sent_bytes <= 8 << 20);
    rig_close();
}

/* The key is the offset. */
static void send_with_id(struct split *split, uint64_t offset, const char *id, const char *fault)
{
    struct source_message message = {slice_of(arena_printf(&rig.arena, "%" PRIu64, offset)),
                                     slice_of("1970-01-01 00:00:01"),
                                     &(struct value){.i64 = (int64_t)offset},
                                     offset,
                                     slice_of(id),
                                     fault};
    source_send_message(rig.source, split, &message);
}

static size_t ids_left_at(int64_t now_ms)
{
    store_set_time(&rig.stores[0], now_ms);
    while (store_expire(&rig.stores[0], 1000))
        ;
    return table_count(rig.tables[0][1]);
}

TEST(a_repeated_id_gives_no_row_and_is_acknowledged_also_after_a_restore)
{
    rig_open_for(1, false, (struct source_request){.is_ordered = true, .id_ttl_ms = 1000});
    struct split *a = add("a");
    send_with_id(a, 0, "x", NULL);
    send_with_id(a, 1, "x", NULL);
    send_with_id(a, 2, "y", "it is too long");
    send_with_id(a, 3, "z", NULL);
    CHECK_TEXT(settle(), "bad a@2 +I(0,1,0) +I(3,1,3) ");
    stop();
    start();
    send_with_id(rig.restored[0], 4, "y", "it is too long");
    send_with_id(rig.restored[0], 5, "z", NULL);
    CHECK_TEXT(settle(), "");
    rig.completed = 1;
    CHECK_TEXT(settle(), "ack a@6 ");
    rig_close();
}

TEST(an_id_expires_only_once_it_is_both_old_and_settled)
{
    rig_open_for(1, false, (struct source_request){.is_ordered = true, .id_ttl_ms = 1000});
    struct split *a = add("a");
    send_with_id(a, 0, "x", NULL);
    send_with_id(a, 1, "y", NULL);
    send_with_id(a, 2, "x", NULL);
    settle();
    CHECK_INT(ids_left_at(5000), 2);
    source_settle_ids(rig.source, 2);
    CHECK_INT(ids_left_at(5500), 2);
    CHECK_INT(ids_left_at(6000), 1);
    send_with_id(a, 3, "x", NULL);
    send_with_id(a, 4, "y", NULL);
    CHECK_TEXT(settle(), "+I(4,1,4) ");
    rig_close();
}

static const uint32_t BOTH_COLUMNS[] = {0, 1};

static void send_row(struct split *split, enum row_kind kind, int64_t id, const char *memo)
{
    const struct value extras[] = {{.i64 = id + 100}, {.i64 = id}, {.i64 = 1000000}};
    source_send_row(rig.source, split,
                    &(struct source_row){kind, extras, (uint64_t)id, slice_of(memo)});
}

TEST(typed_rows_keep_their_kinds_and_resume_from_the_readers_own_position)
{
    rig_open_for(1, false, (struct source_request){.row_columns = {2, BOTH_COLUMNS}});
    struct split *a = add("a");
    send_row(a, ROW_INSERT, 1, "one");
    source_send_row(rig.source, a, &(struct source_row){.fault = "no", .record = slice_of("2")});
    send_row(a, ROW_DELETE, 3, "three");
    CHECK_TEXT(settle(), "bad a:2:1 +I(1,1,101) -D(3,1,103) ");
    source_send_row(rig.source, a, &(struct source_row){.offset = 9, .memo = slice_of("quiet")});
    CHECK_TEXT(settle(), "");
    stop();
    start();
    CHECK_INT(rig.restored[0]->start.offset, 9);
    CHECK(slice_equal(source_restored_memo(rig.restored[0]), slice_of("quiet")));
    rig_close();
}

TEST(no_snapshot_falls_between_the_halves_of_a_typed_update)
{
    rig_open_for(1, false, (struct source_request){.row_columns = {2, BOTH_COLUMNS}});
    struct split *a = add("a");
    settle();
    for (int64_t id = 1; id < BATCH_ROWS; id++)
        send_row(a, ROW_INSERT, id, "");
    send_row(a, ROW_UPDATE_BEFORE, 5000, "");
    send_row(a, ROW_UPDATE_AFTER, 5001, "");
    rig.service.step(rig.service.context);
    rig.node.class->poll(&rig.ops[0]);
    rig.log.size = 0;
    CHECK_TEXT(settle(), "-U(5000,1,5100) +U(5001,1,5101) ");
    rig_close();
}
