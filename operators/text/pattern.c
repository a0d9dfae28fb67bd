#include "operators/text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

static void release(void *code)
{
    pcre2_code_free(code);
}

const struct name_pattern *name_pattern_compile(struct arena *arena, const char *key,
                                                const char *text, struct error *error)
{
    int code;
    PCRE2_SIZE offset;
    pcre2_code *compiled =
        pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED,
                      PCRE2_ANCHORED | PCRE2_ENDANCHORED | PCRE2_UTF | PCRE2_MATCH_INVALID_UTF,
                      &code, &offset, NULL);
    if (compiled) {
        arena_defer(arena, release, compiled);
        return (const struct name_pattern *)compiled;
    }
    PCRE2_UCHAR reason[256];
    pcre2_get_error_message(code, reason, sizeof reason);
    error_set(error,
              "'%s' is not a regular expression: %s at character %zu; for any text, write '.*'",
              key, (const char *)reason, offset + 1);
    return NULL;
}

bool name_pattern_matches(const struct name_pattern *pattern, struct slice name)
{
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    int result = pcre2_match((const pcre2_code *)pattern, (PCRE2_SPTR)(name.size ? name.data : ""),
                             name.size, 0, 0, match, NULL);
    pcre2_match_data_free(match);
    return result >= 0;
}
