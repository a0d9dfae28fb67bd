/* The job's settings, under Flink's keys. A job's SET beats -D, which beats the profile: they are
 * applied in the opposite order, and the later wins. */
#pragma once

#include "operators/options.h"

#define RESULT_MODE_KEY "sql-client.execution.result-mode"

/* Zeroed, it holds the defaults. */
struct settings {
    struct arena arena;
    uint32_t count;
    struct option_pair *pairs;
};

extern const struct option_spec SETTINGS[];
/* The rest of Flink's keys: each is harmless, or refused. */
extern const struct option_spec FLINK_KEYS[];

/* Copies its arguments. An unknown key is an error with a suggestion, and a harmless key of Flink's
 * gets one notice. `where` starts the message: "job.sql:3:1", "-D". */
bool settings_set(struct settings *settings, const char *key, const char *value, const char *where,
                  struct error *error);
/* Takes back the job's own SETs of a key, or of all keys if it is NULL. The first `floor` pairs
 * came from elsewhere, and stay. */
void settings_reset(struct settings *settings, const char *key, uint32_t floor);
/* Into zeroed settings. The texts stay those of `from`. */
void settings_copy(struct settings *to, const struct settings *from);
void settings_free(struct settings *settings);

/* The key must be in SETTINGS. See the options_ functions of the same names. */
bool settings_is_set(const struct settings *settings, const char *key);
const char *settings_text(const struct settings *settings, const char *key);
bool settings_boolean(const struct settings *settings, const char *key);
int64_t settings_integer(const struct settings *settings, const char *key);
double settings_number(const struct settings *settings, const char *key);
