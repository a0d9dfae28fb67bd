/* The plugin that the tests load. */
#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weir.h>

#define FUNCTION(name, ...)                                                                        \
    WEIR_EXPORT const struct weir_function name = {WEIR_ABI_VERSION, __VA_ARGS__}
#define UNUSED __attribute__((unused))
#define INTEGER(number) ((struct weir_value){.integer = (int64_t)(number)})
#define TEXT(data, size) ((struct weir_value){.bytes = {(data), (size)}})
#define ROW(...) ((struct weir_value[]){__VA_ARGS__})

/* Scalar functions. */

static struct weir_value first(UNUSED struct weir_call *call, const struct weir_value *arguments)
{
    return arguments[0];
}

#define CONVERSION(name, from, to)                                                                 \
    FUNCTION(name, .arguments = "x " from, .result = (to), .scalar = first)
CONVERSION(same_double, "DOUBLE", "DOUBLE");
CONVERSION(to_float, "DOUBLE", "FLOAT");
CONVERSION(to_boolean, "BIGINT", "BOOLEAN");
CONVERSION(to_tinyint, "BIGINT", "TINYINT");
CONVERSION(to_day, "BIGINT", "DATE");
CONVERSION(to_money, "BIGINT", "DECIMAL(5, 2)");
CONVERSION(to_seconds, "BIGINT", "TIMESTAMP(0)");
CONVERSION(to_micros, "BIGINT", "TIMESTAMP(6)");
CONVERSION(to_text, "BYTES", "STRING");
CONVERSION(cents, "DECIMAL(12, 2)", "BIGINT");
CONVERSION(millis, "TIMESTAMP(3)", "BIGINT");

static struct weir_value shout_text(struct weir_call *call, const struct weir_value *arguments)
{
    struct weir_bytes text = arguments[0].bytes;
    char *loud = weir_alloc(call, text.size + 1);
    for (size_t i = 0; i < text.size; i++)
        loud[i] = (char)toupper((unsigned char)text.data[i]);
    loud[text.size] = '!';
    return TEXT(loud, text.size + 1);
}
FUNCTION(shout, .arguments = "text STRING", .result = "STRING", .scalar = shout_text);
FUNCTION(slow_shout, WEIR_BLOCKING, "text STRING", "STRING", .scalar = shout_text);

static struct weir_value test_null(UNUSED struct weir_call *call,
                                   const struct weir_value *arguments)
{
    return INTEGER(arguments[0].is_null);
}
FUNCTION(lacks, WEIR_TAKES_NULLS, "x INT", "BOOLEAN", .scalar = test_null);
FUNCTION(slow_lacks, WEIR_TAKES_NULLS | WEIR_BLOCKING, "x INT", "BOOLEAN", .scalar = test_null);

static struct weir_value halve(struct weir_call *call, const struct weir_value *arguments)
{
    if (arguments[0].integer < 0)
        weir_fail_job(call, "the service is down");
    else if (arguments[0].integer % 2)
        weir_fail(call, "%d is odd", (int)arguments[0].integer);
    return INTEGER(arguments[0].integer / 2);
}
FUNCTION(half, .arguments = "n BIGINT", .result = "BIGINT", .scalar = halve);
FUNCTION(slow_half, WEIR_BLOCKING, "n BIGINT", "BIGINT", .scalar = halve);
FUNCTION(fickle, WEIR_BLOCKING | WEIR_NONDETERMINISTIC, "n BIGINT", "BIGINT", .scalar = halve);

static struct weir_value fail_once(struct weir_call *call, const struct weir_value *arguments)
{
    static int calls;
    if (__atomic_fetch_add(&calls, 1, __ATOMIC_RELAXED) == 10)
        weir_fail_job(call, "not this time");
    return arguments[0];
}
FUNCTION(flaky, WEIR_BLOCKING, "n BIGINT", "BIGINT", .scalar = fail_once);

/* Creates the file "waiting", and returns once there is a file "open". */
static struct weir_value await_gate(UNUSED struct weir_call *call, const struct weir_value *row)
{
    close(open("waiting", O_CREAT | O_WRONLY, 0600));
    while (access("open", F_OK) != 0)
        usleep(5000);
    return row[0];
}
FUNCTION(gate, WEIR_BLOCKING, "n BIGINT", "BIGINT", .scalar = await_gate);
FUNCTION(sly_gate, .arguments = "n BIGINT", .result = "BIGINT", .scalar = await_gate);

static void *open_number(struct weir_call *call)
{
    if (getenv("SAMPLES_CANNOT_OPEN")) {
        weir_fail(call, "no model");
        return NULL;
    }
    weir_log(call, "opened");
    int64_t *number = malloc(sizeof *number);
    *number = 42;
    return number;
}

static void close_number(void *number)
{
    fputs("closed\n", stderr);
    free(number);
}

static struct weir_value read_number(struct weir_call *call, UNUSED const struct weir_value *row)
{
    return INTEGER(*(const int64_t *)weir_instance(call));
}

static void emit_number(struct weir_call *call, const struct weir_value *row)
{
    weir_emit(call, ROW(read_number(call, row)));
}
FUNCTION(answer, .result = "INT", .open = open_number, .close = close_number,
         .scalar = read_number);
FUNCTION(slow_answer, WEIR_BLOCKING, .result = "INT", .open = open_number, .close = close_number,
         .scalar = read_number);
FUNCTION(answers, .result = "answer INT", .open = open_number, .close = close_number,
         .process = emit_number);

/* Process functions. */

enum { VALUE, MAP, LIST };
static const struct weir_state STATES[] = {
    {"total", WEIR_VALUE}, {"words", WEIR_MAP}, {"times", WEIR_LIST}, {0}};

static int64_t number_or_zero(const int64_t *number)
{
    return number ? *number : 0;
}

static void say(struct weir_call *call, const char *what, int64_t number)
{
    weir_emit(call, ROW(TEXT(what, strlen(what)), INTEGER(number)));
}

static void count_row(struct weir_call *call, UNUSED const struct weir_value *row)
{
    int64_t seen = number_or_zero(weir_get(call, VALUE, NULL)) + 1;
    weir_set(call, VALUE, &seen, sizeof seen);
    weir_emit(call, ROW(INTEGER(seen)));
}
static const struct weir_state RENAMED_STATES[] = {{"seen", WEIR_VALUE}, {0}};
FUNCTION(count_rows, .result = "seen BIGINT", .states = STATES, .process = count_row);
FUNCTION(count_rows_anew, .result = "seen BIGINT", .states = RENAMED_STATES, .process = count_row);

/* Counts a key's rows in each second, and gives its sums at `until`. A row whose word is "ping" is
 * answered at once, and again `echo_ms` later. */
enum { UNTIL, ECHO_MS };
#define SUMS_TIMER (-1)

static void tally_row(struct weir_call *call, const struct weir_value *row)
{
    struct weir_bytes word = row[1].bytes;
    int64_t time_ms = weir_time(call), last_ms = time_ms / 1000 * 1000 + 999;
    int64_t total = number_or_zero(weir_get(call, VALUE, NULL)) + row[0].integer;
    int64_t sum =
        number_or_zero(weir_map_get(call, MAP, word.data, word.size, NULL)) + row[0].integer;
    weir_set(call, VALUE, &total, sizeof total);
    weir_map_put(call, MAP, word.data, word.size, &sum, sizeof sum);
    weir_list_append(call, LIST, &time_ms, sizeof time_ms);
    weir_timer_set(call, WEIR_EVENT_TIME, last_ms, last_ms);
    weir_timer_set(call, WEIR_EVENT_TIME, SUMS_TIMER, weir_arguments(call)[UNTIL].integer);
    if (word.size == 4 && memcmp(word.data, "ping", 4) == 0) {
        say(call, "pong", row[0].integer);
        weir_timer_set(call, WEIR_PROCESSING_TIME, row[0].integer,
                       weir_now(call, WEIR_PROCESSING_TIME) +
                           weir_arguments(call)[ECHO_MS].integer);
    }
}

static void tally_timer(struct weir_call *call, enum weir_clock clock, int64_t id)
{
    if (clock == WEIR_PROCESSING_TIME) {
        say(call, "echo", id);
    } else if (id == SUMS_TIMER) {
        say(call, "total", number_or_zero(weir_get(call, VALUE, NULL)));
        for (size_t i = 0, size; i < weir_count(call, MAP); i++) {
            const char *word = weir_map_key_at(call, MAP, i, &size);
            weir_emit(call, ROW(TEXT(word, size),
                                INTEGER(number_or_zero(weir_get_at(call, MAP, i, NULL)))));
        }
        weir_clear(call, VALUE);
        weir_clear(call, MAP);
    } else {
        int64_t count = 0;
        for (size_t i = weir_count(call, LIST); i--;) {
            if (number_or_zero(weir_get_at(call, LIST, i, NULL)) <= weir_time(call)) {
                weir_remove_at(call, LIST, i);
                count++;
            }
        }
        say(call, "second", count);
    }
}
FUNCTION(tally, .arguments = "until BIGINT, echo_ms INT", .input = "n BIGINT, word STRING",
         .result = "what STRING, amount BIGINT", .states = STATES, .process = tally_row,
         .on_timer = tally_timer);

/* Changes a map, a list and timers as `n` says, and compares them with a model in a value. */
#define MODEL_SIZE 8
struct model {
    uint8_t rows, length;
    uint8_t sizes[MODEL_SIZE]; /* of the map's values, plus one */
    uint8_t items[MODEL_SIZE], timers[MODEL_SIZE];
};

static struct model model_of(struct weir_call *call)
{
    const struct model *saved = weir_get(call, VALUE, NULL);
    return saved ? *saved : (struct model){0};
}

static bool agrees(struct weir_call *call, const struct model *model)
{
    size_t count = 0, size;
    for (uint8_t key = 0; key < MODEL_SIZE; key++) {
        const char *value = weir_map_get(call, MAP, &key, 1, &size);
        if (!value != !model->sizes[key])
            return false;
        if (value && (size + 1 != model->sizes[key] || memcmp(value, "abcdefgh", size) != 0 ||
                      *(const uint8_t *)weir_map_key_at(call, MAP, count++, NULL) != key))
            return false;
    }
    for (size_t i = 0; i < model->length; i++) {
        const uint8_t *item = weir_get_at(call, LIST, i, NULL);
        if (!item || *item != model->items[i])
            return false;
    }
    return weir_count(call, MAP) == count && weir_count(call, LIST) == model->length &&
           !weir_get_at(call, LIST, model->length, NULL);
}

static void audit_row(struct weir_call *call, const struct weir_value *row)
{
    struct model model = model_of(call);
    int64_t n = row[0].integer, choice = n % 23;
    uint8_t at = n / 23 % MODEL_SIZE, item = (uint8_t)(n / 7);
    if (choice < 6) {
        model.sizes[at] = 1 + item % 4;
        weir_map_put(call, MAP, &at, 1, "abcdefgh", item % 4);
    } else if (choice < 9) {
        model.sizes[at] = 0;
        weir_map_remove(call, MAP, &at, 1);
    } else if (choice < 14 && model.length < MODEL_SIZE) {
        model.items[model.length++] = item;
        weir_list_append(call, LIST, &item, 1);
    } else if (choice < 18 && at < model.length) {
        memmove(model.items + at, model.items + at + 1, --model.length - at);
        weir_remove_at(call, LIST, at);
    } else if (choice < 21) {
        model.timers[at] = 1;
        weir_timer_set(call, WEIR_EVENT_TIME, at, WEIR_END_OF_TIME - item);
    } else if (choice < 22) {
        model.timers[at] = 0;
        weir_timer_cancel(call, WEIR_EVENT_TIME, at);
    } else {
        model.length = 0;
        memset(model.sizes, 0, MODEL_SIZE);
        weir_clear(call, MAP);
        weir_clear(call, LIST);
    }
    model.rows++;
    weir_set(call, VALUE, &model, sizeof model);
    weir_timer_set(call, WEIR_EVENT_TIME, MODEL_SIZE, WEIR_END_OF_TIME);
    if (!agrees(call, &model))
        weir_fail(call, "the state differs from the model");
}

static void audit_timer(struct weir_call *call, UNUSED enum weir_clock clock, int64_t id)
{
    struct model model = model_of(call);
    if (id == MODEL_SIZE)
        weir_emit(call, ROW(INTEGER(model.rows)));
    else if (!model.timers[id]--)
        weir_fail(call, "a timer fired that was not set");
    weir_set(call, VALUE, &model, sizeof model);
}
FUNCTION(audit, .input = "n BIGINT", .result = "row_count INT", .states = STATES,
         .process = audit_row, .on_timer = audit_timer);

/* Writes one of everything, and more 600 ms later. Says what is left at 1200 ms. */
static const struct weir_state BRIEF_STATES[] = {
    {"value", WEIR_VALUE, 1000}, {"map", WEIR_MAP, 1000}, {"list", WEIR_LIST, 1000}, {0}};

static void forget_row(struct weir_call *call, UNUSED const struct weir_value *row)
{
    weir_set(call, VALUE, "v", 1);
    weir_map_put(call, MAP, "a", 1, "old", 3);
    weir_map_put(call, MAP, "b", 1, "old", 3);
    weir_list_append(call, LIST, "old", 3);
    weir_timer_set(call, WEIR_PROCESSING_TIME, 600, weir_time(call) + 600);
    weir_timer_set(call, WEIR_PROCESSING_TIME, 1200, weir_time(call) + 1200);
}

static void forget_timer(struct weir_call *call, UNUSED enum weir_clock clock, int64_t id)
{
    say(call, "value", weir_get(call, VALUE, NULL) != NULL);
    say(call, "b", weir_map_get(call, MAP, "b", 1, NULL) != NULL);
    say(call, "map", (int64_t)weir_count(call, MAP));
    say(call, weir_get_at(call, LIST, 0, NULL) ? "list" : "empty", (int64_t)weir_count(call, LIST));
    if (id == 600) {
        weir_map_put(call, MAP, "a", 1, "new", 3);
        weir_list_append(call, LIST, "new", 3);
    }
}
FUNCTION(forget, .result = "what STRING, amount BIGINT", .states = BRIEF_STATES,
         .process = forget_row, .on_timer = forget_timer);

static void halve_row(struct weir_call *call, const struct weir_value *row)
{
    if (row[0].integer == 4)
        weir_timer_set(call, WEIR_EVENT_TIME, 7, WEIR_END_OF_TIME);
    struct weir_value result = halve(call, row);
    if (row[0].integer % 2 == 0)
        weir_emit(call, &result);
}

static void fail_timer(struct weir_call *call, UNUSED enum weir_clock clock, UNUSED int64_t id)
{
    weir_fail(call, "too late");
}
FUNCTION(halves, .input = "n BIGINT", .result = "half BIGINT", .process = halve_row,
         .on_timer = fail_timer);

static void sleep_row(UNUSED struct weir_call *call, UNUSED const struct weir_value *row)
{
    usleep(2000);
}
FUNCTION(sleeper, .result = "never INT", .process = sleep_row);

/* Mistakes. */

static void misuse_row(struct weir_call *call, UNUSED const struct weir_value *row)
{
    int64_t mistake = weir_arguments(call)[0].integer;
    if (mistake == 0)
        weir_get(call, 3, NULL);
    else if (mistake == 1)
        weir_list_append(call, MAP, "x", 1);
    else
        weir_timer_set(call, WEIR_EVENT_TIME, 0, 0);
}
FUNCTION(misuse, .arguments = "mistake INT", .result = "never INT", .states = STATES,
         .process = misuse_row);

static struct weir_value read_state(struct weir_call *call, UNUSED const struct weir_value *row)
{
    return INTEGER(weir_count(call, 0));
}
FUNCTION(stateful_scalar, .result = "INT", .scalar = read_state);

/* Table functions. */

static void emit_words(struct weir_call *call, const struct weir_value *arguments)
{
    struct weir_bytes text = arguments[0].bytes;
    for (size_t start = 0, end = 0; start < text.size; start = ++end) {
        while (end < text.size && text.data[end] != ' ')
            end++;
        if (end > start)
            weir_emit(call, ROW(TEXT(text.data + start, end - start), INTEGER(start)));
    }
}
FUNCTION(words, .arguments = "text STRING", .result = "word STRING, place INT",
         .table = emit_words);

/* It fails after its rows, which must then not come out. */
static void emit_series(struct weir_call *call, const struct weir_value *arguments)
{
    if (arguments[0].is_null)
        weir_emit(call, arguments);
    for (int64_t i = 1; i <= llabs(arguments[0].integer); i++)
        weir_emit(call, ROW(INTEGER(i)));
    if (arguments[0].integer < 0)
        weir_fail(call, "the count is below zero");
}
FUNCTION(series, WEIR_TAKES_NULLS, "n BIGINT", "i BIGINT", .table = emit_series);
FUNCTION(blocking_table, WEIR_BLOCKING, "n BIGINT", "i BIGINT", .table = emit_series);
FUNCTION(no_columns, .result = "", .table = emit_series);

/* As the header of version 1 laid a function out. */
WEIR_EXPORT const struct {
    uint32_t abi_version, flags;
    const char *arguments, *result;
    void *open, *close;
    struct weir_value (*scalar)(struct weir_call *, const struct weir_value *);
    const void *input, *states, *process, *on_timer;
} of_version_1 = {1, .arguments = "text STRING", .result = "STRING", .scalar = shout_text};

WEIR_EXPORT const struct weir_function from_the_future = {WEIR_ABI_VERSION + 1};
WEIR_EXPORT const struct weir_function unversioned = {.result = "INT", .scalar = first};
WEIR_EXPORT const int not_a_function = WEIR_ABI_VERSION;
FUNCTION(no_callback, .result = "INT");
FUNCTION(blocking_process, WEIR_BLOCKING, .result = "n INT", .process = sleep_row);
CONVERSION(misspelt_type, "DUOBLE", "INT");
CONVERSION(nested_type, "ARRAY<INT>", "INT");
