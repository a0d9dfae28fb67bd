/* weir's plugin interface: SQL functions written in C. The manual is plugins.md.
 *
 *     static struct weir_value twice(struct weir_call *call, const struct weir_value *arguments)
 *     {
 *         return (struct weir_value){.real = 2 * arguments[0].real};
 *     }
 *     WEIR_EXPORT const struct weir_function doubler = {
 *         WEIR_ABI_VERSION, .arguments = "x DOUBLE", .result = "DOUBLE", .scalar = twice};
 *
 *     cc -O2 -shared -fPIC $(pkg-config --cflags weir) -o doubler.so doubler.c
 *     CREATE FUNCTION twice AS 'doubler' LANGUAGE C USING LIBRARY 'doubler.so';
 *
 * 1. A plugin links against nothing: the weir that loads it supplies the functions below.
 * 2. It loads in every later weir. A later version only adds functions, constants, and members at
 *    the end of weir_function and weir_state, which weir reads as `abi_version` lays them out.
 * 3. Callbacks run on several threads at once. Except in `open` and `close`, and in a
 *    WEIR_BLOCKING function, they must not wait: no I/O, lock or sleep.
 * 4. A `call`, and every pointer that weir hands out, is valid until the callback returns, and only
 *    on its thread. weir copies whatever it is given.
 */
#ifndef WEIR_H
#define WEIR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WEIR_ABI_VERSION 2

#ifdef __cplusplus
#define WEIR_EXPORT extern "C" __attribute__((visibility("default")))
extern "C" {
#else
#define WEIR_EXPORT __attribute__((visibility("default")))
#endif

struct weir_bytes {
    const char *data;
    size_t size;
};

/* A SQL value. Its declared type says which member holds it:
 *
 *     integer   BOOLEAN (0 or 1), TINYINT to BIGINT, DECIMAL(p, s) up to p = 18 (times 10^s),
 *               DATE (days since 1970), TIME (ms since midnight), day-time INTERVAL (ms),
 *               year-month INTERVAL (months), TIMESTAMP(p) and TIMESTAMP_LTZ(p) (since 1970:
 *               ms up to p = 3, microseconds up to p = 6)
 *     real      FLOAT, DOUBLE
 *     bytes     STRING (UTF-8), BYTES; no zero byte follows them
 */
struct weir_value {
    union {
        int64_t integer;
        double real;
        struct weir_bytes bytes;
    };
    bool is_null;
};

enum weir_flag {
    /* A scalar function that may wait. It runs on threads of its own, and no checkpoint waits for
     * it. A call that was unfinished at the last checkpoint is made again after a recovery. */
    WEIR_BLOCKING = 1,
    /* A scalar or table function that wants NULL arguments. Otherwise one gives NULL, or no rows,
     * without a call. */
    WEIR_TAKES_NULLS = 2,
    /* A scalar function whose result does not follow from its arguments alone. */
    WEIR_NONDETERMINISTIC = 4,
};

enum weir_state_kind { WEIR_VALUE = 1, WEIR_MAP = 2, WEIR_LIST = 3 };
enum weir_clock { WEIR_EVENT_TIME = 0, WEIR_PROCESSING_TIME = 1 };

/* State that a process function has for each key. weir checkpoints, restores and rescales it. */
struct weir_state {
    const char *name; /* identifies it in checkpoints */
    enum weir_state_kind kind;
    /* Above zero: the value, or each element, goes this long after it was last written. */
    int64_t ttl_ms;
};

struct weir_call;

/* What CREATE FUNCTION names. Set one of `scalar`, `process` and `table`, and leave unused members
 * zero. */
struct weir_function {
    uint32_t abi_version; /* WEIR_ABI_VERSION */
    uint32_t flags;       /* enum weir_flag */
    /* In SQL: "name STRING, amount DOUBLE". A process function's are constants. */
    const char *arguments;
    /* A scalar function's type, "BOOLEAN", or the columns that another function emits. */
    const char *result;

    /* Optional. What `open` returns is weir_instance in later calls. It is called once for each
     * subtask of a process function, for each thread of a blocking one, and for each other
     * function, whose instance all threads share. `close` follows each `open` that did not fail. */
    void *(*open)(struct weir_call *call);
    void (*close)(void *instance);

    /* Bytes in the result must outlive the return: take them from weir_alloc or an argument. */
    struct weir_value (*scalar)(struct weir_call *call, const struct weir_value *arguments);

    /* The columns that a process function reads from its table, which are found by name. */
    const char *input;
    /* Ends with a zeroed element. A `state` below is an index into it. */
    const struct weir_state *states;
    /* Called for each row, with the columns of `input`. State and timers are those of its key. */
    void (*process)(struct weir_call *call, const struct weir_value *row);
    /* Called once for a timer that is due, with the state of the key that set it. */
    void (*on_timer)(struct weir_call *call, enum weir_clock clock, int64_t id);

    /* Since version 2. Called for each row on the left of LATERAL TABLE, and again for its
     * retraction, so equal arguments must give equal rows. A call's rows may take 32 MB. */
    void (*table)(struct weir_call *call, const struct weir_value *arguments);
};

/* For any function. */

#define WEIR_PRINTF __attribute__((format(printf, 2, 3)))
/* The row or timer is bad, and 'table.exec.bad-rows' decides what follows. It undoes nothing, but
 * a table function's call gives no rows. */
void weir_fail(struct weir_call *call, const char *format, ...) WEIR_PRINTF;
/* The fault is not the row's and may pass: the job restarts from its last checkpoint. */
void weir_fail_job(struct weir_call *call, const char *format, ...) WEIR_PRINTF;
/* Writes a line to the job's log, without waiting. */
void weir_log(struct weir_call *call, const char *format, ...) WEIR_PRINTF;
/* Memory, aligned to 16, that weir frees once it has the callback's result. Never NULL. */
void *weir_alloc(struct weir_call *call, size_t size);
void *weir_instance(struct weir_call *call);

/* For `table`, `process` and `on_timer`. Emits the columns of `result`. For a process function,
 * weir puts the key before them, and any `rowtime` after. */
void weir_emit(struct weir_call *call, const struct weir_value *columns);

/* For process functions. All but the first are only for `process` and `on_timer`. */

const struct weir_value *weir_arguments(struct weir_call *call);

/* Times are milliseconds since 1970. */
#define WEIR_END_OF_TIME INT64_MAX
/* The timer's time, or the row's `on_time` column; without one, the processing time. */
int64_t weir_time(struct weir_call *call);
/* The watermark (INT64_MIN before the first, WEIR_END_OF_TIME after the input), or the clock. */
int64_t weir_now(struct weir_call *call, enum weir_clock clock);
/* A key has one timer for each clock and id, so setting it again moves it. It is due once
 * weir_now is at or past `time_ms`. */
void weir_timer_set(struct weir_call *call, enum weir_clock clock, int64_t id, int64_t time_ms);
void weir_timer_cancel(struct weir_call *call, enum weir_clock clock, int64_t id);

/* State is bytes, and outlives the process, so it must hold no pointer. A read gives a copy that
 * is aligned to 16, or NULL if there is nothing, and sets `*size` unless `size` is NULL. */

/* WEIR_VALUE */
const void *weir_get(struct weir_call *call, unsigned state, size_t *size);
void weir_set(struct weir_call *call, unsigned state, const void *data, size_t size);

/* WEIR_MAP */
const void *weir_map_get(struct weir_call *call, unsigned state, const void *key, size_t key_size,
                         size_t *size);
void weir_map_put(struct weir_call *call, unsigned state, const void *key, size_t key_size,
                  const void *data, size_t size);
void weir_map_remove(struct weir_call *call, unsigned state, const void *key, size_t key_size);
const void *weir_map_key_at(struct weir_call *call, unsigned state, size_t index, size_t *size);

/* WEIR_LIST */
void weir_list_append(struct weir_call *call, unsigned state, const void *data, size_t size);

/* WEIR_MAP, in memcmp's order of keys, and WEIR_LIST. Indexes count from 0, and cost O(log n). */
size_t weir_count(struct weir_call *call, unsigned state);
const void *weir_get_at(struct weir_call *call, unsigned state, size_t index, size_t *size);
void weir_remove_at(struct weir_call *call, unsigned state, size_t index);

/* Any kind. Its cost grows with the number of the key's elements. */
void weir_clear(struct weir_call *call, unsigned state);

#ifdef __cplusplus
}
#endif
#endif
