/* A script's text, and errors that point into it. */
#pragma once

#include "dataplane/arena.h"
#include "dataplane/error.h"

struct script_notes;

struct script {
    const char *name; /* as the user gave it */
    struct slice text;
    /* A session's text is that of its parts, one after another. A place is given within its part.
     */
    uint32_t part_count;
    const struct script *parts;
    uint32_t start, lines_before; /* of a part: in the session's text, and in its own file */
    struct script_notes *notes;   /* NULL unless someone wants them: see flink_notes.h */
};

/* Bytes of the script's text. */
struct span {
    uint32_t start, size;
};

/* Finds a place without reading the script from its start. */
struct script_index;
const struct script_index *script_index_build(struct arena *arena, const struct script *script);
/* "job.sql:14:8". */
const char *script_where(struct arena *arena, const struct script_index *index, struct span span);

/* Whether the line that a span starts on may hold a password or the like. It is never shown. */
bool script_line_is_secret(const struct script *script, struct span span);

/* Puts the place before an error that is set, and the line with the span underlined after it.
 * Returns false. */
bool script_locate(const struct script *script, struct span span, struct error *error);
/* error_set, then script_locate. */
bool script_error(const struct script *script, struct span span, struct error *error,
                  const char *format, ...) PRINTF_LIKE(4, 5);
