#include "tests/support/format_checks.h"

#define PEOPLE "json", "id INT, name STRING"
#define IGNORING "ignore-parse-errors=true"
#define NESTED                                                                                     \
    "json", "id INT, d ROW<make STRING, geo ROW<lat DOUBLE, lon DOUBLE>>, tags ARRAY<STRING>, "    \
            "attrs MAP<STRING,INT>"

/* `count` copies of `middle` between the other two. */
static const char *repeated(struct bytes *text, const char *start, const char *middle, size_t count,
                            const char *end)
{
    text->size = 0;
    bytes_append_text(text, start);
    while (count--)
        bytes_append_text(text, middle);
    bytes_append_text(text, end);
    return bytes_text(text);
}

TEST(keys_may_be_missing_extra_or_in_any_order)
{
    CHECK_READS("{\"id\":1,\"name\":\"a\"}\n"
                "{\"name\":\"b\",\"id\":2}\n"
                "{\"x\":{\"y\":[1,\"}\"]},\"id\":3}\n"
                "{}\n"
                "{\"id\":null,\"name\":null}\n"
                "{\"id\":6,\"name\":\"f\"}",
                "1|a\n2|b\n3|NULL\nNULL|NULL\nNULL|NULL\n6|f\n", PEOPLE);
    CHECK_READS("{\"id\":1,\"id\":2}\n{\"id\":3,\"id\":null}\n", "2|NULL\nNULL|NULL\n", PEOPLE);
    CHECK_NOTES("{\"id\":1,\"name\":\"a\"}\n", "", PEOPLE);
}

TEST(integers_are_read_to_their_limits_and_refused_beyond)
{
    CHECK_READS("{\"a\":127,\"b\":9223372036854775807}\n"
                "{\"a\":-128,\"b\":-9223372036854775808}\n"
                "{\"a\":128,\"b\":0}\n"
                "{\"a\":0,\"b\":9223372036854775808}\n"
                "{\"a\":0,\"b\":18446744073709551617}\n"
                "{\"a\":01,\"b\":0}\n",
                "127|9223372036854775807\n-128|-9223372036854775808\n!3:6\n!4:12\n!5:12\n!6:7\n",
                "json", "a TINYINT, b BIGINT");
    CHECK_READS("{\"id\":1.9}\n{\"id\":-1e3}\n", "1|NULL\n-1000|NULL\n", PEOPLE);
    CHECK_NOTES("{\"id\":1.9}\n{\"id\":2.9}\n", "loses its fraction", PEOPLE);
}

TEST(fractions_round_as_in_flink)
{
    CHECK_READS("{\"f\":0.1,\"d\":0.1,\"m\":1.005}\n"
                "{\"f\":16777217,\"d\":-0.0,\"m\":-7}\n"
                "{\"f\":1e2,\"d\":0.30000000000000004,\"m\":1e5}\n"
                "{\"f\":\"NaN\",\"d\":-Infinity,\"m\":999.99}\n",
                "0.1|0.1|1.01\n1.6777216E7|-0.0|-7.00\n100.0|0.30000000000000004|NULL\nNaN|-"
                "Infinity|999.99\n",
                "json", "f FLOAT, d DOUBLE, m DECIMAL(5,2)");
    CHECK_NOTES("{\"m\":1000}\n", "does not fit column 'm'", "json", "m DECIMAL(5,2)");
}

TEST(escapes_are_undone_and_half_a_surrogate_is_replaced)
{
    CHECK_READS("{\"name\":\"\\u00e9\\ud83d\\ude42\\/\\t\\\\\"}\n{\"n\\u0061me\":\"\\ud800x\"}\n"
                "{\"name\":\"\\q\"}\n",
                "NULL|é🙂/\t\\\nNULL|\xEF\xBF\xBDx\n!3:11\n", PEOPLE);
}

TEST(a_string_column_takes_any_value_as_flink_prints_it)
{
    CHECK_READS("{\"name\":1.50}\n"
                "{\"name\":false}\n"
                "{\"name\":{\"k\": 1.50, \"e\":1e3, \"u\":\"\\u00e9\\n\", \"a\" : [ ]}}\n",
                "NULL|1.50\n"
                "NULL|false\n"
                "NULL|{\"k\":1.5,\"e\":1E+3,\"u\":\"é\\n\",\"a\":[]}\n",
                PEOPLE);
}

TEST(nested_values_are_read_whole_or_by_path)
{
    const char *text = "{\"id\":1,\"d\":{\"make\":\"a\",\"geo\":{\"lat\":1.5}},\"tags\":[\"x\","
                       "null],\"attrs\":{\"w\":3,\"h\":4,\"w\":5}}\n"
                       "{\"id\":2,\"d\":null,\"tags\":[],\"attrs\":{}}\n"
                       "{\"id\":3,\"d\":{\"geo\":{\"lat\":2}},\"d\":{\"make\":\"c\"}}\n";
    CHECK_READS(text,
                "1|(a, (1.5, NULL))|[x, NULL]|{w=5, h=4}\n2|NULL|[]|{}\n3|(c, NULL)|NULL|NULL\n",
                NESTED);
    CHECK_READS(text, "1.5|1|a\nNULL|2|NULL\nNULL|3|c\n", NESTED, .paths = "1.1.0 0 1.0");
    CHECK_READS(text, "\n\n\n", NESTED, .paths = "");
    CHECK_REFUSES("{\"d\":{\"geo\":7}}", "!1:13 '7' in column 'd.geo'", NESTED, .paths = "1.1.0");
    CHECK_REFUSES("{\"tags\":\"x\"}", "is not an array", NESTED);
    CHECK_REFUSES("", "give the MAP a STRING key", "json", "m ARRAY<MAP<INT,INT>>");
}

TEST(a_field_that_nobody_reads_must_still_be_json)
{
    CHECK_READS("{\"id\":1,\"x\":1.5}\n"
                "{\"id\":2,\"x\":1.}\n"
                "{\"id\":3,\"x\":tru}\n"
                "{\"id\":4,\"x\":[1,]}\n"
                "{\"id\":5,\"x\":01}\n"
                "{\"id\":6,\"x\":-2e+5}\n",
                "1|NULL\n!2:15\n!3:13\n!4:16\n!5:14\n6|NULL\n", PEOPLE);
}

TEST(a_mark_blank_lines_and_crlf_change_nothing)
{
    CHECK_READS("\xEF\xBB\xBF"
                "{\"id\":1}\r\n\r\n  \n{\"id\":2}\r\n{\"id\":3}{\"id\":4}",
                "1|NULL\n2|NULL\n3|NULL\n4|NULL\n", PEOPLE);
}

TEST(arrays_and_pretty_printed_objects_give_the_same_rows)
{
    CHECK_READS("[{\"id\":1},{\"id\":2}]\n[]\n[{\"id\":3}]", "1|NULL\n2|NULL\n3|NULL\n", PEOPLE);
    CHECK_READS("[\n"
                "  {\n"
                "    \"id\": 1\n"
                "  },\n"
                "  {\n"
                "    \"id\": \"x\"\n"
                "  },\n"
                "  {\n"
                "    \"id\": 3\n"
                "  }\n"
                "]\n",
                "1|NULL\n!6:11\n3|NULL\n", PEOPLE);
    CHECK_READS("[{\"id\":1},7,{\"id\":?},{\"id\":4}]", "1|NULL\n!1:11\n!1:19\n4|NULL\n", PEOPLE);
    CHECK_NOTES("[{\"id\":1}]\n[{\"id\":2}]", "each object of an array", PEOPLE);
    CHECK_REFUSES("[{\"id\":1},{\"id\":2}", "is not closed", PEOPLE);
}

TEST(a_broken_record_costs_no_other)
{
    CHECK_READS("{\"id\":1,\"name\":\"cut\n"
                "{\"id\":2}\n"
                "{\"id\":3,\n"
                "{\"id\":4}\n"
                "{\"name\":\n"
                "{\"id\":6}\n"
                "[INFO] up\n"
                "{\"id\":8}\n"
                "{\"id\":9",
                "!1:20\n2|NULL\n!3:9\n4|NULL\n!5:9\n6|NULL\n!7:2\n8|NULL\n!9:8\n", PEOPLE);
    CHECK_READS("{\n"
                "  \"x\": oops,\n"
                "  \"y\": [\n"
                "    {\"id\": 7}\n"
                "  ]\n"
                "}\n"
                "{\n"
                "  \"id\": 2\n"
                "}\n",
                "!2:8\n2|NULL\n", PEOPLE);
}

TEST(a_key_in_another_case_counts_only_without_an_exact_one)
{
    CHECK_READS("{\"ID\":1,\"Name\":\"a\"}\n"
                "{\"ID\":\"x\",\"id\":2}\n"
                "{\"id\":3,\"ID\":4}\n"
                "{\"ID\":5,\"Name\":\"e\"}\n"
                "{\"ID\":6,\"Name\":\"f\",\"id\":7}\n",
                "1|a\n2|NULL\n3|NULL\n5|e\n7|f\n", PEOPLE);
    CHECK_READS("{\"ID\":1}", "NULL\n", "json", "id INT, ID INT", .paths = "0");
    CHECK_READS("{\"ÉTÉ\":1}", "1\n", "json", "été INT");
    CHECK_NOTES("{\"ID\":1}\n{\"Id\":1}", "reading the key", PEOPLE);
}

TEST(a_key_that_only_resembles_a_column_is_pointed_out)
{
    const char *columns = "id INT, user_id INT", *text = "{\"id\":1,\"userId\":2}";
    CHECK_READS(text, "1|NULL\n", "json", columns);
    CHECK_NOTES(text, "'userId', which only resembles column 'user_id'", "json", columns);
    CHECK_NOTES("{\"id\":1,\"user_id\":2}", "'user_id', which only resembles column 'userId'",
                "json", "id INT, userId INT");
    CHECK_NOTES(text, "", "json", columns, .paths = "0");
    CHECK_NOTES("{\"userId\":1,\"user_id\":2}", "", "json", columns);
}

TEST(a_record_that_names_no_column_is_pointed_out)
{
    CHECK_NOTES("{\"data\":[{\"id\":1}]}", "such as 'data', but none names a column", PEOPLE);
    CHECK_NOTES("{}\n{\"x\":1,\"name\":\"a\"}", "", PEOPLE, .paths = "0");
}

TEST(comments_fences_and_trailing_commas_are_refused)
{
    CHECK_READS("```json\n// note\n{\"id\":1,}\n{\"id\":2}\n", "!1:1\n!2:1\n!3:9\n2|NULL\n",
                PEOPLE);
}

TEST(quoted_numbers_and_everyday_booleans_are_read)
{
    CHECK_READS("{\"n\":\" 12 \",\"b\":\"TRUE\"}\n"
                "{\"n\":\"\",\"b\":\"no\"}\n"
                "{\"n\":\"8.0\",\"b\":1}\n"
                "{\"n\":\"1,234\",\"b\":true}\n"
                "{\"n\":1,\"b\":\"maybe\"}\n",
                "12|TRUE\nNULL|FALSE\n8|TRUE\n!4:6\n!5:12\n", "json", "n INT, b BOOLEAN");
}

TEST(timestamps_may_have_a_t_or_an_offset)
{
    const char *text = "{\"t\":\"2024-03-01 10:00:00.1239\",\"z\":\"2024-03-01 10:00:00Z\"}\n"
                       "{\"t\":\"2024-03-01T10:00:00Z\",\"z\":\"2024-03-01T10:00:00\"}\n"
                       "{\"t\":\"2024-03-01T10:00:00Z\",\"z\":\"2024-03-01T10:00:00\"}\n"
                       "{\"t\":\"2024-03-01T10:00:00+05:30\",\"z\":\"2024-03-01T10:00:00-0800\"}\n";
    CHECK_READS(text,
                "2024-03-01 10:00:00.123|2024-03-01 10:00:00.000\n2024-03-01 "
                "10:00:00.000|2024-03-01 10:00:00.000\n"
                "2024-03-01 10:00:00.000|2024-03-01 10:00:00.000\n2024-03-01 "
                "04:30:00.000|2024-03-01 18:00:00.000\n",
                "json", "t TIMESTAMP, z LTZ");
    CHECK_READS(text,
                "2024-03-01 10:00:00.123|2024-03-01 10:00:00.000\n2024-03-01 "
                "11:00:00.000|2024-03-01 09:00:00.000\n"
                "2024-03-01 11:00:00.000|2024-03-01 09:00:00.000\n2024-03-01 "
                "05:30:00.000|2024-03-01 18:00:00.000\n",
                "json", "t TIMESTAMP, z LTZ", .zone = "+01:00");
    CHECK_NOTES(text, "has an offset", "json", "t TIMESTAMP, z LTZ");
    CHECK_REFUSES(text, "'json.timestamp-format.standard' = 'SQL'", "json", "t TIMESTAMP",
                  "timestamp-format.standard=SQL");
    CHECK_REFUSES("{\"t\":1709287200000}", "TO_TIMESTAMP_LTZ", "json", "t TIMESTAMP");
    CHECK_READS("{\"t\":\"2023-02-28 10:00:00\"}\n"
                "{\"t\":\"2023-02-29 10:00:00\"}\n"
                "{\"t\":\"2023-02-28 24:00:00\"}\n",
                "2023-02-28 10:00:00\n!2:6\n!3:6\n", "json", "t TIMESTAMP(0)");
}

TEST(ignoring_errors_gives_flinks_rows)
{
    CHECK_READS(
        "{\"i\":1.9,\"b\":\"yes\",\"t\":\"2024-01-02T10:00:00\"}\n"
        "{\"I\":2,\"b\":1}\n"
        "[{\"i\":3},{\"i\":4}]\n"
        "{\"i\":5}{\"i\":6}\n"
        "{\"i\":7} junk\n"
        "{\"i\":010}\n"
        "{\n"
        "\"i\":11\n"
        "}\n"
        "null\n"
        "{\"i\":\"16.0\",\"t\":\"2024-01-02 10:00\"}\n"
        "{\"i\":17,}\n"
        "{\"i\":18,\"x\":NaN}\n",
        "1|FALSE|NULL\nNULL|FALSE|NULL\n3|NULL|NULL\n4|NULL|NULL\n5|NULL|NULL\n7|NULL|NULL\n"
        "NULL|NULL|NULL\nignored 10\n",
        "json", "i INT, b BOOLEAN, t TIMESTAMP", IGNORING);
    CHECK_NOTES("{\"id\":1}\n{\"id\":\"x\"}\njunk\n", "the first at line 2, column 7", PEOPLE,
                IGNORING);
}

TEST(a_missing_field_can_be_refused)
{
    CHECK_READS("{\"id\":1,\"name\":null}\n{\"id\":2}\n", "1|NULL\n!2:8\n", PEOPLE,
                "fail-on-missing-field=true");
    CHECK_REFUSES("", "remove one", PEOPLE, "fail-on-missing-field=true&" IGNORING);
}

TEST(text_that_is_not_utf8_names_the_encoding_option)
{
    CHECK_REFUSES("{\"name\":\"café\"}\n{\"name\":\"caf\xE9\"}\n",
                  "NULL|café\n!2:13 the byte 0xE9 is not UTF-8", PEOPLE);
    CHECK_REFUSES("{\"x\":\"\xED\xA0\x80\"}\n", "'encoding'", PEOPLE);
    CHECK_REFUSES("\xFF\xFE{\n", "'encoding'", PEOPLE);
}

TEST(limits_name_their_setting_and_cost_one_record)
{
    struct bytes text = {0};
    repeated(&text, "{\"id\":1}\n{\"name\":\"", "x", 3000, "\"}\n{\"id\":3}\n");
    CHECK_READS(text.data, "1|NULL\n!2:1\n3|NULL\n", PEOPLE, .limit_bytes = 2000);
    CHECK_REFUSES(text.data, "'limits.record-size'", PEOPLE, .limit_bytes = 2000);
    repeated(&text, "[{\"x\":[\n", "  {\"id\":0},\n", 300, "  0]}, {\"id\":2}]");
    CHECK_READS(text.data, "!1:2\n2|NULL\n", PEOPLE, .limit_bytes = 2000);
    CHECK_READS(text.data, "NULL|NULL\n2|NULL\n", PEOPLE);
    repeated(&text, "{\"x\":", "[", 100000, "\n{\"id\":2}");
    CHECK_READS(text.data, "!1:1005\n2|NULL\n", PEOPLE);
    CHECK_REFUSES("{\"x\":[[[[1]]]]}", "'json.max-depth'", PEOPLE, "max-depth=4");
    bytes_free(&text);
}

TEST(more_shapes_than_can_be_learnt_are_read_all_the_same)
{
    struct bytes text = {0}, rows = {0};
    for (int i = 0; i < 70000; i++) {
        bytes_printf(&text, "{\"a%d\":0,\"b%d\":0,\"c%d\":0,\"id\":%d}\n", i % 31, i % 29, i % 23,
                     i);
        bytes_printf(&rows, "%d\n", i);
    }
    struct trial trial = {PEOPLE, .paths = "0"};
    CHECK(strcmp(trial_decode(&trial, bytes_slice(&text), (struct feeding){.chunk_bytes = 4096}),
                 bytes_text(&rows)) == 0);
    trial_free(&trial);
    bytes_free(&text);
    bytes_free(&rows);
}

TEST(a_message_is_one_object)
{
    CHECK_MESSAGE("\n{\n \"id\": 1\n}\n", "1|NULL\n", PEOPLE);
    CHECK_MESSAGE("", "", PEOPLE);
    CHECK_MESSAGE("{\"id\":1}{\"id\":2}", "!1:9 not valid JSON: expected the end of the message",
                  PEOPLE);
    CHECK_MESSAGE("{\"id\":1", "!1:8 the JSON record is cut short", PEOPLE);
    CHECK_MESSAGE("[{\"id\":1}]", "!1:1 the message is an array", PEOPLE);
}

TEST(rows_are_written_as_flink_writes_them)
{
    CHECK_WRITES("{\"d\":1e10,\"m\":100,\"y\":\"AQI=\",\"t\":\"10:00:00.5\",\"z\":\"2024-01-02 "
                 "10:00:00.50Z\"}\n"
                 "{\"d\":\"NaN\",\"m\":0.00000001,\"y\":\"\"}\n"
                 "{\"m\":-12.50}",
                 "{\"d\":1.0E10,\"m\":1E+2,\"y\":\"AQI=\",\"t\":\"10:00:00.5\",\"z\":\"2024-01-02 "
                 "10:00:00.5Z\"}\n"
                 "{\"d\":\"NaN\",\"m\":1E-8,\"y\":\"\",\"t\":null,\"z\":null}\n"
                 "{\"d\":null,\"m\":-12.5,\"y\":null,\"t\":null,\"z\":null}\n",
                 "json", "d DOUBLE, m DECIMAL(20,8), y BYTES, t TIME(3), z LTZ");
    CHECK_WRITES("{\"name\":\"\\u001f\\b\\\\é/\"}", "{\"id\":null,\"name\":\"\\u001F\\b\\\\é/\"}\n",
                 PEOPLE);
    CHECK_WRITES("{\"m\":100,\"t\":\"2024-01-02T10:00\"}\n{\"m\":1e-8}\n{}",
                 "{\"m\":100,\"t\":\"2024-01-02T10:00:00\"}\n"
                 "{\"m\":0.00000001}\n"
                 "{}\n",
                 "json", "m DECIMAL(20,8), t TIMESTAMP",
                 "encode.decimal-as-plain-number=true&encode.ignore-null-fields=true&"
                 "timestamp-format.standard=ISO-8601");
}
