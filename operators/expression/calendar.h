/* Dates, times and time zones, in the proleptic Gregorian calendar. Parsers take the whole slice
 * and never read past it. Writers return the end of what they wrote. */
#pragma once

#include "dataplane/arena.h"
#include "dataplane/error.h"
#include "operators/expression/type.h"

#define CALENDAR_TEXT_BYTES 48
#define SECONDS_PER_DAY 86400
#define MILLIS_PER_DAY INT64_C(86400000)
#define NANOS_PER_SECOND 1000000000
/* 0000-01-01 and 10000-01-01. PostgreSQL's infinities lie beyond them. */
#define FIRST_SECOND (-62167219200)
#define END_SECOND 253402300800

struct date {
    int32_t year, month, day; /* months and days count from 1 */
};

/* In English, short and in full. Weeks start on Sunday. */
extern const char *const MONTH_NAMES[12][2], *const WEEKDAY_NAMES[7][2];

/* A timestamp of any precision. */
struct moment {
    int64_t seconds; /* since 1970 */
    int32_t nanos;   /* 0 to 999,999,999 */
};

int64_t date_to_days(struct date date);
struct date date_from_days(int64_t days);
bool date_is_valid(struct date date);
int32_t date_month_length(int32_t year, int32_t month);

/* To and from a value of a TIMESTAMP or TIMESTAMP_LTZ type. Digits past its precision are cut. */
struct moment moment_of_value(const struct type *type, struct value value);
struct value moment_to_value(const struct type *type, struct moment moment);

static inline struct moment time_moment_of_millis(int64_t millis)
{
    return (struct moment){floor_div(millis, 1000), (int32_t)floor_mod(millis, 1000) * 1000000};
}

/* The strict forms: "2024-03-01", "10:00:00[.fff]", and the two joined by a space or a T. */
bool date_parse(struct slice text, int64_t *days);
bool time_parse(struct slice text, int64_t *millis);
bool moment_parse(struct slice text, struct moment *moment);
/* Takes up to nine digits that follow a second's point, and returns how many there were. */
size_t time_take_fraction(struct slice *text, int32_t *nanos);

char *date_write(char *out, int64_t days);
/* With `digits` of a second, or if that is negative, as many as are not trailing zeros. */
char *time_write(char *out, int64_t millis, int digits);
char *moment_write(char *out, struct moment moment, char separator, int digits);

/* A zone's rules, read whole from the system's tzdata while planning. Using one takes no lock and
 * no system call. Wherever a zone is asked for, NULL is UTC. */
struct zone;

/* Takes "UTC", "Europe/Berlin", "GMT+08:00", "+08:00", and "default" for the machine's own. */
const struct zone *zone_load(struct arena *arena, const char *name, struct error *error);
const char *zone_name(const struct zone *zone);
/* Whether its offset never changes. */
bool zone_is_fixed(const struct zone *zone);
/* Seconds to add to UTC for the local clock. */
int32_t zone_offset_at(const struct zone *zone, int64_t utc_seconds);
/* As in Java: a time in a gap moves forward by the gap, and one in an overlap is the earlier. */
int64_t zone_to_utc(const struct zone *zone, int64_t local_seconds);

/* A DATE, TIME or timestamp on the clock of `zone`, which only a TIMESTAMP_LTZ needs. */
struct moment time_local_moment(const struct type *type, struct value value,
                                const struct zone *zone);
/* The reverse. What the type does not hold is cut off. */
struct value time_from_local(const struct type *type, struct moment local, const struct zone *zone);

/* Every zone of the system, for names that are not known while planning. */
struct zone_catalog;

const struct zone_catalog *zone_catalog_load(struct arena *arena, struct error *error);
/* Sets `zone` and returns true if the name is known. A fixed offset is built in `scratch`. */
bool zone_catalog_find(const struct zone_catalog *catalog, struct slice name, struct arena *scratch,
                       const struct zone **zone);
