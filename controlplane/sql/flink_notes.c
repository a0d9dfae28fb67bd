#include "controlplane/sql/flink_notes.h"

#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>

#include "operators/connectors/common/secret.h"
#include "operators/text/text.h"

#define MOST_NOTES 1000

/* Those that Flink's parser refuses as a column's name. */
static const char RESERVED[] =
    "ABS|ALL|ALLOCATE|ALLOW|ALTER|AND|ANY|ARE|ARRAY|ARRAY_CONCAT_AGG|ARRAY_MAX_CARDINALITY|AS|"
    "ASENSITIVE|ASYMMETRIC|AT|ATOMIC|AUTHORIZATION|AVG|BEGIN|BEGIN_FRAME|BEGIN_PARTITION|"
    "BETWEEN|BIGINT|BINARY|BIT|BLOB|BOOLEAN|BOTH|BUCKETS|BY|BYTES|CALL|CALLED|CARDINALITY|"
    "CASCADED|CASE|CAST|CATALOGS|CEIL|CEILING|CHAR|CHARACTER|CHARACTER_LENGTH|CHAR_LENGTH|CHECK|"
    "CLASSIFIER|CLOB|CLOSE|COALESCE|COLLATE|COLLECT|COLUMN|COMMENT|COMMIT|CONDITION|CONNECT|"
    "CONSTRAINT|CONTAINS|CONTAINS_SUBSTR|CONTINUOUS|CONVERT|CORR|CORRESPONDING|COUNT|COVAR_POP|"
    "COVAR_SAMP|CREATE|CROSS|CUBE|CUME_DIST|CURRENT|CURRENT_CATALOG|CURRENT_DATE|"
    "CURRENT_DEFAULT_TRANSFORM_GROUP|CURRENT_PATH|CURRENT_ROLE|CURRENT_ROW|CURRENT_SCHEMA|"
    "CURRENT_TIME|CURRENT_TIMESTAMP|CURRENT_TRANSFORM_GROUP_FOR_TYPE|CURRENT_USER|CURSOR|CYCLE|"
    "DATABASES|DATE|DATETIME|DATETIME_TRUNC|DATE_TRUNC|DAY|DEALLOCATE|DEC|DECIMAL|DECLARE|"
    "DEFAULT|DEFINE|DELETE|DENSE_RANK|DEREF|DESCRIBE|DETERMINISTIC|DISALLOW|DISCONNECT|DISTINCT|"
    "DISTRIBUTED|DISTRIBUTION|DOT|DOUBLE|DROP|DYNAMIC|EACH|ELEMENT|ELSE|EMPTY|END|END_FRAME|"
    "END_PARTITION|EQUALS|ESCAPE|EVERY|EXCEPT|EXEC|EXECUTE|EXISTS|EXP|EXPLAIN|EXTEND|EXTENDED|"
    "EXTERNAL|EXTRACT|FALSE|FETCH|FILTER|FIRST_VALUE|FLOAT|FLOOR|FOR|FOREIGN|FRAME_ROW|FREE|"
    "FRESHNESS|FRIDAY|FROM|FULL|FUNCTION|FUNCTIONS|FUSION|GET|GLOBAL|GRANT|GROUP|GROUPING|"
    "GROUPS|GROUP_CONCAT|HASH|HAVING|HOLD|HOUR|IDENTITY|ILIKE|IMPORT|IN|INCLUDE|INDICATOR|"
    "INITIAL|INNER|INOUT|INSENSITIVE|INSERT|INT|INTEGER|INTERSECT|INTERSECTION|INTERVAL|INTO|IS|"
    "JOIN|JSON_ARRAY|JSON_ARRAYAGG|JSON_EXISTS|JSON_OBJECT|JSON_OBJECTAGG|JSON_QUERY|JSON_SCOPE|"
    "JSON_VALUE|LAG|LANGUAGE|LARGE|LAST_VALUE|LATERAL|LEAD|LEADING|LEFT|LIKE|LIKE_REGEX|LIMIT|"
    "LN|LOCAL|LOCALTIME|LOCALTIMESTAMP|LOWER|MATCH|MATCHES|MATCH_NUMBER|MATCH_RECOGNIZE|"
    "MATERIALIZED|MAX|MEASURES|MEMBER|MERGE|METHOD|MIN|MINUS|MINUTE|MOD|MODELS|MODIFIES|MODIFY|"
    "MODULE|MODULES|MONDAY|MONTH|MULTISET|NATIONAL|NATURAL|NCHAR|NCLOB|NEW|NEXT|NO|NONE|"
    "NORMALIZE|NOT|NTH_VALUE|NTILE|NULL|NULLIF|NUMERIC|OCCURRENCES_REGEX|OCTET_LENGTH|OF|OFFSET|"
    "OLD|OMIT|ON|ONE|ONLY|OPEN|OR|ORDER|ORDINAL|OUT|OUTER|OVER|OVERLAPS|OVERLAY|PARAMETER|"
    "PARTITION|PATTERN|PER|PERCENT|PERCENTILE_CONT|PERCENTILE_DISC|PERCENT_RANK|PERIOD|PERMUTE|"
    "PIVOT|PORTION|POSITION|POSITION_REGEX|POWER|PRECEDES|PRECISION|PREPARE|PREV|PRIMARY|"
    "PROCEDURE|PROCEDURES|QUALIFY|QUARTERS|RANGE|RANK|RAW|READS|REAL|RECURSIVE|REF|REFERENCES|"
    "REFERENCING|REFRESH|REFRESH_MODE|REGR_AVGX|REGR_AVGY|REGR_COUNT|REGR_INTERCEPT|REGR_R2|"
    "REGR_SLOPE|REGR_SXX|REGR_SXY|REGR_SYY|RELEASE|RENAME|RESET|RESULT|RESUME|RETURN|RETURNS|"
    "REVOKE|RIGHT|RLIKE|ROLLBACK|ROLLUP|ROW|ROWS|ROW_NUMBER|RUNNING|SAFE_CAST|SAFE_OFFSET|"
    "SAFE_ORDINAL|SATURDAY|SAVEPOINT|SCALA|SCOPE|SCROLL|SEARCH|SECOND|SEEK|SELECT|SENSITIVE|"
    "SEPARATOR|SESSION_USER|SET|SHOW|SIMILAR|SKIP|SMALLINT|SOME|SPECIFIC|SPECIFICTYPE|SQL|"
    "SQLEXCEPTION|SQLSTATE|SQLWARNING|SQRT|START|STATEMENT|STATIC|STDDEV_POP|STDDEV_SAMP|STREAM|"
    "STRING|STRING_AGG|STRUCTURED|SUBMULTISET|SUBSET|SUBSTRING|SUBSTRING_REGEX|SUCCEEDS|SUM|"
    "SUNDAY|SUSPEND|SYMMETRIC|SYSTEM|SYSTEM_TIME|SYSTEM_USER|TABLE|TABLES|TABLESAMPLE|THEN|"
    "THURSDAY|TIME|TIMESTAMP|TIMESTAMP_DIFF|TIMESTAMP_LTZ|TIMESTAMP_TRUNC|TIMEZONE_HOUR|"
    "TIMEZONE_MINUTE|TIME_DIFF|TIME_TRUNC|TINYINT|TO|TRAILING|TRANSLATE|TRANSLATE_REGEX|"
    "TRANSLATION|TREAT|TRIGGER|TRIM|TRIM_ARRAY|TRUE|TRUNCATE|TRY_CAST|TUESDAY|UESCAPE|UNION|"
    "UNIQUE|UNKNOWN|UNNEST|UNPIVOT|UPDATE|UPPER|UPSERT|USE|USER|USING|VALUE|VALUES|VALUE_OF|"
    "VARBINARY|VARCHAR|VARIANT|VARYING|VAR_POP|VAR_SAMP|VERSIONING|VIEWS|WATERMARK|WATERMARKS|"
    "WEDNESDAY|WEEKS|WHEN|WHENEVER|WHERE|WIDTH_BUCKET|WINDOW|WITH|WITHIN|WITHOUT|YEAR";

static const char *const OWN_SETTINGS[] = {"execution.state-recovery.allow-duplicates",
                                           "table.exec.source.future-limit",
                                           "table.exec.source.rows-per-second",
                                           "table.exec.overflow",
                                           "table.exec.bad-rows*",
                                           "plugins.*",
                                           "diagnosis.*",
                                           "limits.*",
                                           "workers.*",
                                           "services.*",
                                           "channels.*",
                                           "memory.*",
                                           "rest.token",
                                           "rest.linger",
                                           "rest.server.max-connections",
                                           "rest.server.max-header-size",
                                           "rest.server.idle-timeout",
                                           NULL};

static const char *const OWN_OPTIONS[] = {"source.allow-shortened-files",
                                          "sink.compression",
                                          "backlog-rows",
                                          "start-time",
                                          "seed",
                                          "sink.row-delay",
                                          "*.date-order",
                                          "*.max-depth",
                                          "*csv.header",
                                          "*csv.skip-*",
                                          "*csv.decimal-separator",
                                          "*csv.guard-formulas",
                                          "*json.decimal-encoding",
                                          "*json.timestamp-unit",
                                          "*json.timestamp-encoding",
                                          "*json.time-unit",
                                          "*json.skip-truncate",
                                          "*json.unavailable-value-placeholder",
                                          "*.schema-id",
                                          "*protobuf.descriptor-set",
                                          "*protobuf.check-message-index",
                                          "scan.partitions",
                                          "scan.missing-offsets",
                                          "scan.replaced-topic",
                                          "scan.skip-offsets",
                                          "sink.marker-topic",
                                          "lookup.max-answer-size",
                                          "lookup.continue-on-error",
                                          "lookup.connections",
                                          "sink.rejected-rows",
                                          "sink.bookkeeping-schema",
                                          NULL};

/* The cases are those of docs/sql.md. */
static const struct {
    const char *names, *text;
} FUNCTIONS[] = {
    {"NVL", "is not in Flink; write COALESCE"},
    {"POW", "is not in Flink; write POWER"},
    {"PREV", "is not in Flink; write LAST(x, 1), which stays within the match"},
    {"SUM", "wraps or gives NULL in Flink if it overflows, and there floats round at each row"},
    {"AVG|VAR_POP|VAR_SAMP|VARIANCE|STDDEV|STDDEV_POP|STDDEV_SAMP",
     "may overflow or lose digits in Flink"},
    {"RANK|DENSE_RANK", "gives rows that tie the place of the last in a Flink stream"},
    {"LAG", "with a default gives -1 in Flink for a NULL integer"},
    {"FIRST_VALUE|LAST_VALUE|LISTAGG|ARRAY_AGG",
     "has no promised order in Flink where windows merge"},
    {"TO_TIMESTAMP|TO_TIMESTAMP_LTZ|TO_DATE|UNIX_TIMESTAMP",
     "reads offsets, impossible dates and text that does not match otherwise in Flink"},
    {"CONVERT_TZ", "takes an offset or an unknown zone for UTC in Flink"},
    {"TIMESTAMPDIFF", "differs in Flink below a second, and for months backwards or across zones"},
    {"TIMESTAMPADD", "adds months to a TIMESTAMP_LTZ on the calendar of UTC in Flink"},
    {"LPAD|RPAD|OVERLAY|REGEXP_INSTR", "counts an emoji as two characters in Flink"},
    {"STR_TO_MAP|COLLECT", "orders its entries by hash in Flink"},
    {"JSON_QUOTE", "breaks emojis and control characters in Flink"},
    {"JSON_VALUE", "fails the job in Flink for a value of another type than RETURNING"},
};

void flink_note(const struct script *script, struct span span, const char *format, ...)
{
    struct script_notes *notes = script->notes;
    if (!notes || notes->count == MOST_NOTES)
        return;
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    uint32_t place = 0;
    for (struct script_note *note = notes->items; note < notes->items + notes->count; note++) {
        place += note->span.start <= span.start;
        if (strcmp(note->text, text) == 0)
            return;
    }
    ARENA_APPEND(notes->arena, notes->items, notes->count);
    memmove(&notes->items[place + 1], &notes->items[place],
            (notes->count - 1 - place) * sizeof *notes->items);
    notes->items[place] = (struct script_note){span, arena_strdup(notes->arena, text)};
}

void flink_note_name(const struct script *script, struct name name)
{
    if (script->notes && text_is_one_of(slice_of(name.text), RESERVED))
        flink_note(script, name.span, "%s is a reserved word in Flink; write `%s`", name.text,
                   name.text);
}

static bool matches_any(const char *key, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, key, 0) != 0)
        patterns++;
    return *patterns;
}

static void note_reference(const struct script *script, const struct property *property)
{
    if (secret_has_reference(property->value))
        flink_note(script, property->span, "Flink does not replace ${env:} or ${file:} in '%s'",
                   property->key);
}

void flink_note_option(const struct script *script, const struct property *option)
{
    if (!script->notes || !option->value)
        return;
    struct slice key = slice_of(option->key), value = slice_of(option->value);
    if (text_is(key, "connector") && text_is_one_of(value, "stdin|stdout|socket|dpdk|rabbitmq"))
        flink_note(script, option->span, "Flink has no SQL connector '%s'", option->value);
    if (text_is_one_of(key, "format|key.format|value.format") &&
        text_is_one_of(value, "xml|json-registry"))
        flink_note(script, option->span, "Flink has no format '%s'", option->value);
    if (matches_any(option->key, OWN_OPTIONS))
        flink_note(script, option->span, "Flink has no option '%s'", option->key);
    note_reference(script, option);
}

void flink_note_setting(const struct script *script, const struct property *setting)
{
    if (!script->notes)
        return;
    if (matches_any(setting->key, OWN_SETTINGS))
        flink_note(script, setting->span, "Flink ignores the setting '%s'", setting->key);
    note_reference(script, setting);
}

void flink_note_term(const struct script *script, const struct term *term)
{
    if (!script->notes || !term->name.text)
        return;
    if (strcmp(term->name.text, "COUNT") == 0 && term->args.count > 1)
        flink_note(script, term->span, "COUNT takes one argument in Flink");
    const struct term *second = term->args.count == 2 ? term->args.items[1] : NULL;
    if (strcmp(term->name.text, "TO_TIMESTAMP_LTZ") == 0 && second &&
        second->kind == TERM_LITERAL && type_is_integer(second->type))
        return; /* it reads a number */
    for (size_t i = 0; i < COUNT_OF(FUNCTIONS); i++) {
        if (text_is_one_of(slice_of(term->name.text), FUNCTIONS[i].names))
            flink_note(script, term->span, "%s %s", term->name.text, FUNCTIONS[i].text);
    }
}
