#include "controlplane/sql/relation.h"
#include "tests/support/test.h"

#define TABLES                                                                                     \
    "CREATE TABLE t (id INT, name STRING, ts TIMESTAMP(3), r ROW<a INT, b ROW<c STRING>>, "        \
    "WATERMARK FOR ts AS ts); CREATE TABLE u (id BIGINT, score DOUBLE);\n"

static struct arena arena;
static struct bound_script bound;
static struct error error;

/* The result lasts until the next call. */
static bool bind_script(const char *text)
{
    static struct script script = {"job.sql"};
    script.text = slice_of(text);
    struct settings settings = {0};
    arena_reset(&arena);
    error_clear(&error);
    bool bound_well = sql_bind(&arena, &script, &settings, &bound, &error);
    settings_free(&settings);
    return bound_well;
}

static const struct relation *last_query(const char *text)
{
    bool bound_well = bind_script(text);
    CHECK_THAT(bound_well, "%s", error.text);
    REQUIRE(bound_well);
    return bound.statements[bound.statement_count - 1].query;
}

static const char *columns_of(const char *text)
{
    return type_name(&arena, last_query(text)->schema);
}

static const char *refusal(const char *text)
{
    return bind_script(text) ? text + strlen(text) : error.text;
}

static const struct relation *first_of(const struct relation *relation,
                                       const struct relation_class *class)
{
    while (relation->class != class) {
        REQUIRE(relation->input_count > 0);
        relation = relation->inputs[0];
    }
    return relation;
}

/* `before`, then `opening` and `closing` each `count` times around `middle`. */
static const char *refusal_of_repeats(const char *before, const char *opening, const char *middle,
                                      const char *closing, int count)
{
    struct bytes text = {0};
    bytes_append_text(&text, before);
    for (int i = 0; i < count; i++)
        bytes_printf(&text, opening, i + 1, i, i);
    bytes_append_text(&text, middle);
    for (int i = 0; i < count; i++)
        bytes_append_text(&text, closing);
    bind_script(bytes_text(&text));
    bytes_free(&text);
    return error.text;
}

TEST(literals_have_flinks_types)
{
    CHECK_TEXT(columns_of("SELECT 'é1' a, 1.5 b, 0.05 c, 1 d, -2147483648 e, 2147483648 f, 1e0 g, "
                          "x'00ff' h, TIME '10:00:00' i, TIMESTAMP '2024-01-01 10:00:00.12' j, "
                          "10000000000000000000"),
               "ROW<a CHAR(2), b DECIMAL(2, 1), c DECIMAL(3, 2), d INT, e INT, f BIGINT, g DOUBLE, "
               "h BINARY(2), i TIME(0), j TIMESTAMP(2), EXPR$10 DECIMAL(20, 0)>");
}

TEST(every_spelling_of_a_type_is_read)
{
    CHECK_TEXT(
        columns_of("create table x (a integer not null comment 'c', b double precision, "
                   "c numeric(5), d dec, e varchar, f character varying(3), g char, "
                   "h timestamp, i timestamp(3) with local time zone, "
                   "j time(0) without time zone, k int array array, l map<string,bytes>, "
                   "m row(x int 'why', `y z` real), n interval day(2) to second(3)); table x"),
        "ROW<a INT, b DOUBLE, c DECIMAL(5, 0), d DECIMAL(10, 0), e STRING, f VARCHAR(3), "
        "g CHAR(1), h TIMESTAMP(6), i TIMESTAMP_LTZ(3), j TIME(0), k ARRAY<ARRAY<INT>>, "
        "l MAP<STRING, BYTES>, m ROW<x INT, y z FLOAT>, n INTERVAL DAY TO SECOND>");
}

TEST(words_that_flink_reserves_can_be_names)
{
    CHECK_TEXT(
        columns_of("CREATE TABLE user (value INT, date DATE, timestamp BIGINT, interval INT, "
                   "order INT, größe INT); SELECT value count, date, timestamp AS from_, "
                   "interval - 1 AS end, user.order, größe FROM user"),
        "ROW<count INT, date DATE, from_ BIGINT, end INT, order INT, größe INT>");
}

TEST(names_reach_fields_and_qualified_tables)
{
    CHECK_TEXT(columns_of(TABLES
                          "SELECT r.b.c, t.r.a, r.b.*, default_catalog.default_database.t.id "
                          "FROM default_database.t"),
               "ROW<c STRING, a INT, c0 STRING, id INT>");
    CHECK_TEXT(columns_of(TABLES
                          "CREATE DATABASE d; USE d; CREATE TABLE t (z INT); "
                          "CREATE VIEW v (y) AS SELECT * FROM t; USE CATALOG default_catalog;"
                          "SELECT y, name FROM d.v, t"),
               "ROW<y INT, name STRING>");
}

TEST(a_temporary_object_hides_another_until_it_is_dropped)
{
#define HIDDEN TABLES "CREATE VIEW v AS TABLE u; CREATE TEMPORARY TABLE u (z INT);"
    CHECK_TEXT(columns_of(HIDDEN "TABLE v"), "ROW<z INT>");
    CHECK_TEXT(columns_of(HIDDEN "DROP TEMPORARY TABLE u; DROP VIEW IF EXISTS w; "
                                 "CREATE TABLE IF NOT EXISTS u (y INT); TABLE v"),
               "ROW<id BIGINT, score DOUBLE>");
}

TEST(like_merges_two_definitions)
{
#define BASE                                                                                       \
    "CREATE TABLE base (id INT PRIMARY KEY NOT ENFORCED, ts TIMESTAMP(3) METADATA FROM 'time', "   \
    "twice AS id * 2, WATERMARK FOR ts AS ts) WITH ('a' = '1', 'b' = '2');"
    const struct catalog_table *table =
        last_query(BASE "CREATE TABLE x (z INT) WITH ('b' = '3') LIKE base; TABLE x")->scan.table;
    CHECK_TEXT(type_name(&arena, table->schema), "ROW<id INT, ts TIMESTAMP(3), twice INT, z INT>");
    CHECK_TEXT(options_pair(table->definition.options, NULL, "a")->value, "1");
    CHECK_TEXT(options_pair(table->definition.options, NULL, "b")->value, "3");
    CHECK_INT(table->time_column, 1);
    CHECK_INT(table->columns[1]->column, 2);
    CHECK(table->definition.physical->fields[0].type->not_null);

    table = last_query(BASE "CREATE TABLE x LIKE base (EXCLUDING ALL INCLUDING GENERATED); TABLE x")
                ->scan.table;
    CHECK_TEXT(type_name(&arena, table->schema), "ROW<id INT, twice INT>");
    CHECK_INT(table->definition.options.count + table->definition.primary_key.count, 0);
    CHECK_CONTAINS(refusal(BASE "CREATE TABLE x (twice AS 1) LIKE base"), "declared twice");
    CHECK_CONTAINS(columns_of(BASE
                              "CREATE TABLE x (twice AS 1.0) LIKE base (OVERWRITING GENERATED);"
                              "TABLE x"),
                   "twice DECIMAL(2, 1)>");
}

TEST(an_insert_gives_physical_columns_and_then_metadata)
{
    const struct relation *query =
        last_query("CREATE TABLE x (m STRING METADATA, v INT METADATA VIRTUAL, a BIGINT, c AS a, p "
                   "INT, b INT) "
                   "PARTITIONED BY (p); INSERT INTO x PARTITION (p = '7') (a, m) VALUES (1, 'm')");
    CHECK_TEXT(type_name(&arena, query->schema), "ROW<a BIGINT, p INT, b INT, m STRING>");
    CHECK_INT(query->project.outputs[1]->literal.i64, 7);
    CHECK(query->project.outputs[2]->literal.null);
}

TEST(hints_reach_their_relations)
{
    const struct relation *join =
        first_of(last_query(TABLES "SELECT /*+ BROADCAST(u), STATE_TTL('t' = '1s', 'x' = '2 min'), "
                                   "LOOKUP('table' = 'u', 'async' = 'true') */ name "
                                   "FROM t /*+ OPTIONS('k' = 'v') */ JOIN u x ON t.id = x.id"),
                 &JOIN_RELATION);
    CHECK_INT(join->join.ttl_ms[0], 1000);
    CHECK_INT(join->join.ttl_ms[1], 120000);
    CHECK_TEXT(options_pair(join->join.lookup_hint, NULL, "async")->value, "true");
    CHECK_TEXT(join->inputs[0]->scan.table->definition.options.pairs[0].value, "v");
    const struct relation *query =
        last_query(TABLES "SELECT /*+ STATE_TTL('t' = '1h') */ COUNT(*) FROM t GROUP BY name");
    CHECK_INT(first_of(query, &AGGREGATE_RELATION)->aggregate.ttl_ms, 3600000);
}

TEST(window_functions_take_every_form_of_argument)
{
    static const char *const FORMS[] = {
        TABLES
        "SELECT * FROM HOP(TABLE t, DESCRIPTOR(ts), INTERVAL '1' SECOND, INTERVAL '1' MINUTE)",
        TABLES "SELECT * FROM TABLE(HOP(DATA => TABLE t, TIMECOL => DESCRIPTOR(ts), "
               "SIZE => INTERVAL '60' SECONDS, SLIDE => INTERVAL '1' SECOND)) AS w",
        TABLES "SELECT * FROM TABLE(HOP((SELECT ts FROM t), DESCRIPTOR(ts), INTERVAL '1' SECOND, "
               "INTERVAL '30' SECOND * 2))",
        TABLES "SELECT COUNT(*) FROM t GROUP BY HOP(ts, INTERVAL '1' SECOND, INTERVAL '1' MINUTE)"};
    for (size_t i = 0; i < COUNT_OF(FORMS); i++) {
        struct window window = first_of(last_query(FORMS[i]), &WINDOW_RELATION)->window;
        CHECK_INT(window.step_ms, 1000);
        CHECK_INT(window.size_ms, 60000);
    }
    const struct relation *session =
        last_query(TABLES "SELECT * FROM SESSION(TABLE t PARTITION BY (id, name), DESCRIPTOR(ts), "
                          "INTERVAL '1' SECOND)");
    CHECK_INT(first_of(session, &WINDOW_RELATION)->key.count, 2);
}

TEST(a_setting_holds_from_its_statement_on)
{
    last_query(TABLES "SET 'table.exec.state.ttl' = '1 s'; SET table.local-time-zone=Asia/Tokyo;"
                      "BEGIN STATEMENT SET; INSERT INTO u TABLE u; END;"
                      "RESET 'table.exec.state.ttl'; SET 'table.exec.bad-rows.table' = 't';"
                      "EXECUTE STATEMENT SET BEGIN INSERT INTO u TABLE u; END");
    CHECK_INT(bound.statements[0].ttl_ms, 1000);
    CHECK_INT(bound.statements[1].ttl_ms, 0);
    CHECK_TEXT(zone_name(bound.statements[1].zone), "Asia/Tokyo");
    CHECK(bound.statements[0].sink == bound.statements[1].sink);
    CHECK_TEXT(bound.dead_letters->definition.name, "t");
}

TEST(tables_and_views_take_the_time_zone_of_their_use)
{
    const struct relation *query =
        last_query("SET 'table.local-time-zone' = 'UTC';"
                   "CREATE TABLE x (a INT, h AS HOUR(TO_TIMESTAMP_LTZ(0, 3)));"
                   "CREATE VIEW v AS SELECT h, HOUR(TO_TIMESTAMP_LTZ(0, 3)) FROM x;"
                   "SET 'table.local-time-zone' = 'Asia/Tokyo'; TABLE v");
    CHECK_INT(query->project.outputs[1]->literal.i64, 9);
    CHECK_INT(first_of(query, &SCAN_RELATION)->scan.table->columns[1]->literal.i64, 9);
}

TEST(an_error_underlines_its_span_and_suggests_a_name)
{
    CHECK_TEXT(refusal("\xef\xbb\xbf" TABLES "\r\n\tSELECT 'é',\tnmae FROM t\r\n"),
               "job.sql:3:14: unknown column 'nmae' in table 't'\n"
               "  SELECT 'é', nmae FROM t\n"
               "              ^^^^ did you mean 'name'?");
}

TEST(mistakes_are_named)
{
    static const char *const CASES[][2] = {
        {"SELECT id FORM t", "did you mean 'FROM' for 'FORM'?"},
        {"SELCT 1", "did you mean 'SELECT'?"},
        {"SELECT id, FROM t", "expected an expression, found 'FROM'"},
        {"SELECT 1 SELECT 2", "expected ';'"},
        {"SELECT (1", "expected ')' after this"},
        {"SELECT 'a", "never closed"},
        {"SELECT 1 /* a", "never closed"},
        {"SELECT \u2018a\u2019", "a curly quote (U+2018)"},
        {"SELECT 'a\u2019", "a curly quote (U+2019)"},
        {"SELECT\u00a01", "a no-break space (U+00A0)"},
        {"SELECT \"id\" FROM t", "a double quote"},
        {"SELECT 'caf\xe9'", "the byte 0xE9 is not UTF-8"},
        {"SELECT ID FROM t", "did you mean 'id'?"},
        {"SELECT x.id FROM t", "'x' is not a table or a column"},
        {"SELECT r.b.d FROM t", "unknown field 'd'"},
        {"SELECT id FROM t, u", "write t.id or u.id"},
        {"SELECT 1 FROM t, t", "two tables called 't'"},
        {"SELECT 1 FROM t JOIN u USING (name)", "the right side of the join has no column 'name'"},
        {"SELECT CUONT(id) FROM t", "did you mean 'COUNT'?"},
        {"SELECT 1 FROM t WHERE COUNT(*) > 1", "use HAVING"},
        {"SELECT 1 FROM t WHERE id", "needs a BOOLEAN condition"},
        {"SELECT SUM(MAX(id)) FROM t", "not allowed in an aggregate's argument"},
        {"SELECT * FROM t GROUP BY id", "'name' is not grouped"},
        {"SELECT (SELECT 1 FROM u WHERE u.id = t.id) FROM t GROUP BY name", "'id' is not grouped"},
        {"SELECT ROW_NUMBER() FROM t", "needs OVER"},
        {"SELECT SUM(id) OVER w FROM t", "unknown window 'w'"},
        {"SELECT DISTINCT id FROM t ORDER BY name", "only what is in the select list"},
        {"SELECT id FROM t ORDER BY 2", "a position from 1 to 1"},
        {"SELECT (TABLE u)", "needs 1 column, not 2"},
        {"SELECT ts FROM t UNION SELECT id FROM u", "column 1 of UNION is BIGINT here"},
        {"VALUES (1, 2), (3)", "has 1 column, but the first has 2"},
        {"SELECT DATE '2023-02-29'", "not a date"},
        {"SELECT INTERVAL '1:60' HOUR TO MINUTE", "not an interval in HOUR TO MINUTE"},
        {"SELECT 1 FROM t GROUP BY TUMBLE(ts, INTERVAL '1' MONTH)", "months or years"},
        {"SELECT TUMBLE_END(ts, INTERVAL '2' DAY) FROM t GROUP BY TUMBLE(ts, INTERVAL '1' DAY)",
         "with the same arguments"},
        {"SELECT /*+ STATE_TTL('x' = '1s') */ 1 FROM t", "not a table of this query"},
        {"INSERT INTO u SELECT 1", "nothing is given for 'score'"},
        {"INSERT INTO u SELECT 1, 2, 3 AS extra", "'extra' has nowhere to go"},
        {"INSERT INTO u SELECT 1, name FROM t", "column 'score' of table 'u' is DOUBLE"},
        {"INSERT INTO u (scor) SELECT 1", "did you mean 'score'?"},
        {"CREATE TABLE t (a INT)", "already exists, from job.sql:1:14"},
        {"CREATE TABLE x (a TEXT)", "did you mean 'STRING'?"},
        {"CREATE TABLE x (a DECIMAL(39))", "from 1 to 38"},
        {"CREATE TABLE x (a TIMESTAMP, WATERMARK FOR a AS a)", "but 'a' is TIMESTAMP(6)"},
        {"CREATE TABLE x (a INT, b AS a, c AS b)", "cannot read the computed column 'b'"},
        {"CREATE VIEW v (a) AS TABLE u", "1 name for 2 columns"},
        {"EXECUTE STATEMENT SET BEGIN INSERT INTO u TABLE u;", "has no END"},
        {"SET 'table.local-time-zone' = 'Mars/Olympus'", "job.sql:2:5: "},
        {"SET 'table.exec.bad-rows.table' = 'bad'; SELECT 1", "no such table"},
        {"", "nothing to run"},
        {"SELECT * FROM t TABLESAMPLE (", "TABLESAMPLE is not supported"},
        {"CREATE CATALOG c WITH ('type' = 'hive')", "'type' must be 'jdbc'"},
        {"CREATE TEMPORARY SYSTEM FUNCTION f AS 'F'; SELECT f(1)", "weir cannot run a Java"},
        {"UPSERT INTO u TABLE u", "UPSERT is not supported"},
        {"SELECT * FROM t, LATERAL TABLE(f(id))", "table function 'f' is not supported"},
        {"SELECT SUM(id) OVER (ORDER BY ts ROWS 1 FOLLOWING) FROM t", "FOLLOWING"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        struct bytes text = {0};
        bytes_printf(&text, TABLES "%s", CASES[i][0]);
        CHECK_CONTAINS(refusal(bytes_text(&text)), CASES[i][1]);
        bytes_free(&text);
    }
}

TEST(a_line_with_a_secret_is_never_shown)
{
    static const char *const SCRIPTS[] = {
        "CREATE TABLE x (a TEXT) WITH ('password' = 'hunter2')",
        "CREATE TABLE x (a INT) WITH ('password' 'hunter2')",
        "CREATE TABLE x (a INT) WITH ('password' = hunter2)",
        "CREATE TABLE x (a INT) WITH ('password' =\n'hunter2' 'url' = '')",
        "CREATE TABLE x (a INT) WITH ('properties.sasl.jaas.config' = 'a\nhunter2' b)",
        "CREATE TABLE x (a INT) WITH (\u2018password\u2019 = \u2018hunter2\u2019)",
        "CREATE TABLE x (a INT) WITH ('url' = 'jdbc:postgresql://me:hunter2@db/x' oops)",
        "CREATE TABLE x (a INT) WITH ('user' = 'me,\n'password' = 'hunter2')",
        "CREATE TABLE x (a INT) WITH ('http.source.lookup.header.X-Auth' = 'hunter2' oops)",
    };
    for (size_t i = 0; i < COUNT_OF(SCRIPTS); i++) {
        CHECK_CONTAINS(refusal(SCRIPTS[i]), "job.sql:");
        CHECK_THAT(!strstr(error.text, "hunter2"), "%s", error.text);
    }
}

TEST(deep_nesting_is_refused_by_its_setting)
{
    static const char *const SHAPES[][4] = {
        {"SELECT ", "(", "1", ")"},
        {"SELECT ", "- ", "id", ""},
        {"SELECT ", "NOT ", "TRUE", ""},
        {"SELECT ", "", "1", " + 1"},
        {"SELECT ", "", "r", "[1]"},
        {"SELECT ", "ABS(", "1", ")"},
        {"SELECT ", "POSITION(", "1", ")"},
        {"SELECT ", "INTERVAL (", "1", ") DAY"},
        {"SELECT ", "(SELECT ", "1", ")"},
        {"SELECT * FROM ", "(", "t", ")"},
        {"SELECT * FROM ", "", "t", ", t"},
        {"SELECT * FROM ", "TUMBLE((SELECT * FROM ", "t", "))"},
        {"", "", "SELECT 1", " UNION SELECT 1 EXCEPT SELECT 1"},
        {"", "", "SELECT 1", " EXCEPT SELECT 1"},
        {"SELECT 1 GROUP BY ", "GROUPING SETS (", "1", ")"},
        {"CREATE TABLE x (a ", "ARRAY<", "INT", ">"},
        {"CREATE TABLE x (a ", "", "INT", " ARRAY"},
        {"CREATE VIEW v0 AS SELECT 1 a;", "CREATE VIEW v%d AS SELECT a + 1 a FROM v%d;", "", ""},
        {"CREATE VIEW v0 AS SELECT 1 a;", "CREATE VIEW v%d AS SELECT ROW(a) a FROM v%d;", "", ""},
    };
    for (size_t i = 0; i < COUNT_OF(SHAPES); i++) {
        const char *const *shape = SHAPES[i];
        CHECK_CONTAINS(refusal_of_repeats(shape[0], shape[1], shape[2], shape[3], 5000),
                       "'limits.");
    }
    CHECK_CONTAINS(refusal("SET 'limits.expression-depth' = '8'; SELECT ((((((((1))))))))"),
                   "'limits.expression-depth'");
    CHECK_CONTAINS(refusal(TABLES "CREATE VIEW v AS TABLE u; CREATE VIEW w AS TABLE v;"
                                  "CREATE OR REPLACE VIEW v AS TABLE w; TABLE v"),
                   "'limits.expression-depth'");
}

TEST(long_chains_of_one_operator_are_not_deep)
{
    CHECK_TEXT(
        refusal_of_repeats(TABLES "SELECT 1 FROM t WHERE ", "id = %d OR ", "FALSE", "", 5000), "");
    CHECK_TEXT(refusal_of_repeats("", "SELECT %d UNION ALL ", "SELECT 0", "", 2000), "");
}

TEST(a_short_script_cannot_stand_for_a_huge_one)
{
    static const char *const SHAPES[][4] = {
        {"CREATE VIEW v0 AS SELECT 1;", "CREATE VIEW v%d AS TABLE v%d UNION ALL TABLE v%d;", "",
         ""},
        {TABLES "SELECT 1 FROM t WHERE ", "(", "id > 1", " BETWEEN FALSE AND (id > 2))"},
        {"CREATE VIEW v0 AS SELECT 1 a;", "CREATE VIEW v%d AS SELECT ROW(a, a) a FROM v%d;", "",
         ""},
    };
    for (size_t i = 0; i < COUNT_OF(SHAPES); i++) {
        const char *const *shape = SHAPES[i];
        CHECK_CONTAINS(refusal_of_repeats(shape[0], shape[1], shape[2], shape[3], 60),
                       "'limits.script-size'");
    }
    CHECK_CONTAINS(refusal_of_repeats("", "          ", "SELECT 1", "", 1700000),
                   "'limits.script-size'");
}

TEST(too_many_columns_are_refused_by_their_setting)
{
    CHECK_CONTAINS(refusal_of_repeats("CREATE TABLE x (", "c%d INT, ", "z INT)", "", 5000),
                   "'limits.columns'");
    CHECK_CONTAINS(refusal(TABLES "SET 'limits.columns' = '5'; SELECT * FROM t, u"),
                   "'limits.columns'");
}
