/* Judges written dates and times against a column's type, and the table's options. */
#include "operators/formats/scalars/scalar.h"
#include "operators/text/utf8.h"

static bool flink_takes_date(const struct scalar_rules *rules, const struct written_time *time)
{
    return time->date_spelling == DATE_ISO || rules->date_order != ORDER_UNSTATED;
}

static enum scalar_problem read_date(struct scalar_rules *rules, const char *column,
                                     struct slice text, const struct written_time *time,
                                     struct value *value)
{
    struct date date = time->date;
    bool is_flinks =
        !time->clock_spelling && !time->has_offset &&
        (flink_takes_date(rules, time) || (rules->is_csv && time->date_spelling == DATE_UNPADDED));
    if (!date_is_valid(date) || time->seconds || time->nanos || time->offset_seconds)
        return SCALAR_MALFORMED;
    value->i64 = date_to_days(date);
    if (!is_flinks)
        NOTE_ONCE(&rules->notes, NOTE_DATE, "reading '%s' in column '%s' as %04d-%02d-%02d",
                  excerpt_of(text).text, column, date.year, date.month, date.day);
    return SCALAR_OK;
}

static enum scalar_problem read_time(struct scalar_rules *rules, const struct type *type,
                                     const char *column, struct slice text,
                                     const struct written_time *time, struct value *value)
{
    bool is_flinks =
        !time->has_offset && (time->clock_spelling == CLOCK_ISO ||
                              (time->clock_spelling == CLOCK_MINUTES && rules->is_csv));
    if (time->offset_seconds)
        return SCALAR_MALFORMED;
    *value = time_from_local(type, (struct moment){time->seconds, time->nanos}, NULL);
    if (!is_flinks)
        NOTE_ONCE(&rules->notes, NOTE_TIMESTAMP, "reading '%s' in column '%s' as %02d:%02d:%02d",
                  excerpt_of(text).text, column, time->seconds / 3600, time->seconds / 60 % 60,
                  time->seconds % 60);
    return SCALAR_OK;
}

/* Reconciles a written offset, or the lack of one, with a type that has the opposite. */
static int64_t apply_local_zone(struct scalar_rules *rules, const struct type *type,
                                const char *column, struct slice text, int64_t seconds)
{
    bool is_instant = type->kind == TYPE_TIMESTAMP_LTZ;
    NOTE_ONCE(&rules->notes, is_instant ? NOTE_LOCAL_TIME : NOTE_OFFSET,
              "'%s' in column '%s' has %s the local time in %s ('table.local-time-zone')",
              excerpt_of(text).text, column,
              is_instant ? "no offset, so it is taken as" : "an offset, so it is converted to",
              zone_name(rules->zone));
    if (zone_is_fixed(rules->zone) && zone_offset_at(rules->zone, 0) == 0)
        rules->quick_forms |= is_instant ? FORM_NO_Z_ON_LTZ : FORM_Z_ON_TIMESTAMP;
    return is_instant ? zone_to_utc(rules->zone, seconds)
                      : seconds + zone_offset_at(rules->zone, seconds);
}

static enum scalar_problem read_timestamp(struct scalar_rules *rules, const struct type *type,
                                          const char *column, struct slice text,
                                          const struct written_time *time, struct value *value)
{
    bool is_instant = type->kind == TYPE_TIMESTAMP_LTZ;
    bool is_flinks = flink_takes_date(rules, time) &&
                     time->separator == (rules->is_iso ? 'T' : ' ') &&
                     (time->clock_spelling == CLOCK_ISO ||
                      (time->clock_spelling == CLOCK_MINUTES && rules->is_iso));
    if (!date_is_valid(time->date))
        return SCALAR_MALFORMED;
    if (rules->standard_is_stated && time->separator == (rules->is_iso ? ' ' : 'T'))
        return SCALAR_OTHER_STANDARD;
    struct moment moment = {date_to_days(time->date) * SECONDS_PER_DAY + time->seconds,
                            time->nanos};
    if (!is_flinks && note_is_due(&rules->notes, NOTE_TIMESTAMP)) {
        char plain[CALENDAR_TEXT_BYTES];
        note_give(&rules->notes, NOTE_TIMESTAMP, "reading '%s' in column '%s' as %.*s%s",
                  excerpt_of(text).text, column,
                  (int)(moment_write(plain, moment, ' ', -1) - plain), plain,
                  time->offset_seconds ? " at its offset" : "");
    }
    rules->quick_forms |= time->separator == 'T' ? FORM_T : time->separator == ' ' ? FORM_SPACE : 0;
    moment.seconds -= time->offset_seconds;
    if (is_instant != time->has_offset)
        moment.seconds = apply_local_zone(rules, type, column, text, moment.seconds);
    *value = moment_to_value(type, moment);
    return SCALAR_OK;
}

enum scalar_problem scalar_read_temporal(struct scalar_rules *rules, const struct type *type,
                                         const char *column, struct slice text, struct value *value)
{
    struct written_time time;
    if (!written_time_parse(text, rules->date_order, &time) ||
        (type->kind == TYPE_TIME) != (time.date_spelling == DATE_ABSENT))
        return SCALAR_MALFORMED;
    if (time.needs_order)
        return SCALAR_AMBIGUOUS_DATE;
    if (type->kind == TYPE_DATE)
        return read_date(rules, column, text, &time, value);
    if (type->kind == TYPE_TIME)
        return read_time(rules, type, column, text, &time, value);
    return read_timestamp(rules, type, column, text, &time, value);
}
