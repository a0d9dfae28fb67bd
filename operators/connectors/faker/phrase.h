/* A set of texts, as a tree from which one is drawn. Every faker expression is parsed into one. */
#pragma once

#include "operators/expression/calendar.h"

/* Of one text. An empty part counts as a byte, so this bounds the work of a draw too. */
#define PHRASE_LIMIT_BYTES 65536

enum phrase_kind {
    PHRASE_TEXT,
    PHRASE_SEQUENCE,  /* each of the parts in turn */
    PHRASE_CHOICE,    /* one of the parts */
    PHRASE_REPEAT,    /* its one part, from `least` to `most` times */
    PHRASE_CHARACTER, /* one from the ranges */
    PHRASE_NUMBER,    /* from `least` to `most`, which are unscaled */
    PHRASE_TIME,      /* from `least` to `most` milliseconds after the row's time */
};

struct character_range {
    int32_t first, last;
};

struct phrase {
    enum phrase_kind kind;
    int scale;
    int128 least, most;
    struct slice text;
    uint32_t count; /* of parts or ranges */
    const struct phrase **parts;
    struct character_range *ranges;
    bool has_time;
    /* These stop growing just past the limit. */
    uint32_t most_bytes, most_characters;
};

/* Copies a phrase, and works out its last three fields. A lone part stands for itself. */
const struct phrase *phrase_new(struct arena *arena, struct phrase phrase);
const struct phrase *phrase_text(struct arena *arena, struct slice text);
const struct phrase *phrase_repeat(struct arena *arena, const struct phrase *part, int64_t least,
                                   int64_t most);
/* For a sequence or a choice that has not yet gone through phrase_new. */
void phrase_add(struct arena *arena, struct phrase *whole, const struct phrase *part);

/* A way through all of a phrase's texts. It starts zeroed, but for `skips_digits`. */
struct phrase_walk {
    /* Takes only the ends of a number's range, and the greatest of a class of digits. */
    bool skips_digits;
    bool has_skipped; /* in the last text */
    struct turn {
        uint128 taken, most;
    } * turns;
    uint32_t turn_count, next_turn;
};

struct phrase_draw {
    struct arena *arena;
    uint64_t random;
    int64_t time_us;
    const struct zone *zone;
    struct phrase_walk *walk; /* if set, it chooses in place of `random` */
};

/* The text is in the draw's arena. */
struct slice phrase_draw(const struct phrase *phrase, struct phrase_draw *draw);
/* The instant of a PHRASE_TIME, in microseconds. */
int64_t phrase_draw_time(const struct phrase *phrase, struct phrase_draw *draw);
/* After a draw, moves on to the next text. At the end, it returns false. */
bool phrase_walk_on(struct phrase_walk *walk);
void phrase_walk_free(struct phrase_walk *walk);
