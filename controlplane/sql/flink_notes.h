/* What a script uses that Flink 2.2 lacks or computes otherwise, for `weir explain --flink`. The
 * parser and the binder report as they go, and nothing is kept unless the script has `notes`. */
#pragma once

#include "controlplane/sql/parse/syntax.h"

struct script_notes {
    struct arena *arena;
    uint32_t count;
    struct script_note {
        struct span span; /* the first */
        const char *text;
    } * items; /* in the order of the script */
};

void flink_note(const struct script *script, struct span span, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* For a name without backticks. */
void flink_note_name(const struct script *script, struct name name);
/* For a table's option, or a setting. */
void flink_note_option(const struct script *script, const struct property *option);
void flink_note_setting(const struct script *script, const struct property *setting);
/* For a call or an operator. */
void flink_note_term(const struct script *script, const struct term *term);
