/* Tells the user of each kind of guess once for a table, however many workers read it. */
#pragma once

#include "dataplane/base.h"

enum note {
    NOTE_ARRAY,
    NOTE_BOOLEAN,
    NOTE_DATE,
    NOTE_DECIMAL_COMMA,
    NOTE_DELIMITER,
    NOTE_EMPTY_ROW,
    NOTE_EMPTY_TEXT,
    NOTE_ENVELOPE,
    NOTE_HEADER,
    NOTE_HEADER_AGAIN,
    NOTE_HEADER_CHANGED,
    NOTE_KEY_SPELLING,
    NOTE_LOCAL_TIME,
    NOTE_NUMBER,
    NOTE_OFFSET,
    NOTE_REGISTRY,
    NOTE_SPACE,
    NOTE_THOUSANDS,
    NOTE_TIMESTAMP,
    NOTE_TITLE,
    /* From here on, something is or may be lost, so the note is a warning. */
    NOTE_IGNORED,
    NOTE_EXTRA_FIELD,
    NOTE_LATE_HEADER,
    NOTE_MISSING_FIELD,
    NOTE_NULL_KEY,
    NOTE_TRUNCATE,
    NOTE_UNSEEN_COLUMN,
};

struct notes {
    const char *table;
    const char *source; /* the stream that is being read, or NULL */
    uint32_t *given;    /* a bit for each note; shared between threads */
    bool *has_doubts;   /* of a tentative decoder, which sets it and says nothing; or NULL */
};

/* Before a decoder leaves a trace. Returns whether it may. */
static inline bool may_leave_trace(const struct notes *notes)
{
    if (notes->has_doubts)
        *notes->has_doubts = true;
    return !notes->has_doubts;
}

static inline bool note_is_due(const struct notes *notes, enum note note)
{
    return !(__atomic_load_n(notes->given, __ATOMIC_RELAXED) >> note & 1);
}

/* While planning. */
static inline void note_withhold(const struct notes *notes, enum note note)
{
    *notes->given |= 1U << note;
}

void note_give(const struct notes *notes, enum note note, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Evaluates the message's arguments only while the note is due. */
#define NOTE_ONCE(notes, note, ...)                                                                \
    (note_is_due(notes, note) ? note_give(notes, note, __VA_ARGS__) : (void)0)
