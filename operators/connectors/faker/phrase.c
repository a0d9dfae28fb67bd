#include "operators/connectors/faker/phrase.h"

#include "dataplane/hash.h"
#include "dataplane/memory.h"
#include "operators/expression/number.h"
#include "operators/text/utf8.h"

static size_t number_size(int128 value, int scale)
{
    char text[NUMBER_TEXT_BYTES];
    return (size_t)(decimal_write(text, value, scale) - text);
}

const struct phrase *phrase_new(struct arena *arena, struct phrase phrase)
{
    uint64_t bytes = phrase.text.size, characters = bytes ? utf8_length(phrase.text) : 0;
    if (phrase.parts && phrase.count == 1 && phrase.kind != PHRASE_REPEAT)
        return phrase.parts[0];
    for (uint32_t i = 0; phrase.parts && i < phrase.count; i++) {
        const struct phrase *part = phrase.parts[i];
        bool is_choice = phrase.kind == PHRASE_CHOICE;
        bytes = MAX(bytes, (is_choice ? 0 : bytes) + part->most_bytes);
        characters = MAX(characters, (is_choice ? 0 : characters) + part->most_characters);
        phrase.has_time |= part->has_time;
    }
    for (uint32_t i = 0; phrase.ranges && i < phrase.count; i++) {
        char text[4];
        bytes = MAX(bytes, (uint64_t)(utf8_write(text, phrase.ranges[i].last) - text));
        characters = 1;
    }
    if (phrase.kind == PHRASE_REPEAT) {
        bytes *= (uint64_t)phrase.most;
        characters *= (uint64_t)phrase.most;
    } else if (phrase.kind == PHRASE_NUMBER) {
        bytes = characters =
            MAX(number_size(phrase.least, phrase.scale), number_size(phrase.most, phrase.scale));
    } else if (phrase.kind == PHRASE_TIME) {
        bytes = CALENDAR_TEXT_BYTES;
        characters = strlen("2024-03-01 10:00:00.000");
        phrase.has_time = true;
    }
    phrase.most_bytes = (uint32_t)MIN(bytes + !bytes, PHRASE_LIMIT_BYTES + 1);
    phrase.most_characters = (uint32_t)MIN(characters, PHRASE_LIMIT_BYTES + 1);
    return arena_copy(arena, &phrase, sizeof phrase);
}

const struct phrase *phrase_text(struct arena *arena, struct slice text)
{
    return phrase_new(arena, (struct phrase){PHRASE_TEXT, .text = text});
}

const struct phrase *phrase_repeat(struct arena *arena, const struct phrase *part, int64_t least,
                                   int64_t most)
{
    struct phrase repeat = {PHRASE_REPEAT, .least = least, .most = most};
    phrase_add(arena, &repeat, part);
    return phrase_new(arena, repeat);
}

void phrase_add(struct arena *arena, struct phrase *whole, const struct phrase *part)
{
    *ARENA_APPEND(arena, whole->parts, whole->count) = part;
}

/* From 0 to `most`, inclusive. */
static uint128 choose(struct phrase_draw *draw, uint128 most)
{
    struct phrase_walk *walk = draw->walk;
    if (walk) {
        if (walk->next_turn == walk->turn_count)
            *APPEND(walk->turns, walk->turn_count) = (struct turn){0, most};
        return walk->turns[walk->next_turn++].taken;
    }
    if (most < UINT32_MAX)
        return random_below(&draw->random, (uint64_t)most + 1);
    uint128 high = (uint128)random_next(&draw->random) << 64;
    return (high | random_next(&draw->random)) % (most + 1);
}

static int128 choose_in_range(const struct phrase *phrase, struct phrase_draw *draw)
{
    return phrase->least + (int128)choose(draw, (uint128)(phrase->most - phrase->least));
}

static bool skips_digits(struct phrase_draw *draw)
{
    if (!draw->walk || !draw->walk->skips_digits)
        return false;
    draw->walk->has_skipped = true;
    return true;
}

static int32_t choose_character(const struct phrase *phrase, struct phrase_draw *draw)
{
    uint64_t count = 0;
    int32_t least = INT32_MAX, most = 0;
    const struct character_range *range = phrase->ranges;
    for (uint32_t i = 0; i < phrase->count; i++) {
        count += (uint64_t)(range[i].last - range[i].first + 1);
        least = MIN(least, range[i].first);
        most = MAX(most, range[i].last);
    }
    if (least >= '0' && most <= '9' && skips_digits(draw))
        return most;
    int64_t place = (int64_t)choose(draw, count - 1);
    for (; place > range->last - range->first; range++)
        place -= range->last - range->first + 1;
    return range->first + (int32_t)place;
}

int64_t phrase_draw_time(const struct phrase *phrase, struct phrase_draw *draw)
{
    return draw->time_us + (int64_t)choose_in_range(phrase, draw) * 1000;
}

static char *write_phrase(char *out, const struct phrase *phrase, struct phrase_draw *draw)
{
    switch (phrase->kind) {
    case PHRASE_TEXT:
        return mempcpy(out, phrase->text.data, phrase->text.size);
    case PHRASE_SEQUENCE:
        for (uint32_t i = 0; i < phrase->count; i++)
            out = write_phrase(out, phrase->parts[i], draw);
        return out;
    case PHRASE_CHOICE:
        return write_phrase(out, phrase->parts[choose(draw, phrase->count - 1)], draw);
    case PHRASE_REPEAT:
        for (int128 left = choose_in_range(phrase, draw); left > 0; left--)
            out = write_phrase(out, phrase->parts[0], draw);
        return out;
    case PHRASE_CHARACTER:
        return utf8_write(out, choose_character(phrase, draw));
    case PHRASE_NUMBER:
        if (skips_digits(draw))
            return decimal_write(out, choose(draw, 1) ? phrase->least : phrase->most,
                                 phrase->scale);
        return decimal_write(out, choose_in_range(phrase, draw), phrase->scale);
    default: {
        struct moment moment =
            time_moment_of_millis(floor_div(phrase_draw_time(phrase, draw), 1000));
        moment.seconds += zone_offset_at(draw->zone, moment.seconds);
        return moment_write(out, moment, ' ', 3);
    }
    }
}

struct slice phrase_draw(const struct phrase *phrase, struct phrase_draw *draw)
{
    /* The writers of numbers may use all of their room. */
    char *text = arena_alloc(draw->arena, phrase->most_bytes + NUMBER_TEXT_BYTES);
    return slice_between(text, write_phrase(text, phrase, draw));
}

/* Counts like an odometer. The turns after the one that moves are found anew by the next draw. */
bool phrase_walk_on(struct phrase_walk *walk)
{
    walk->next_turn = 0;
    walk->has_skipped = false;
    for (; walk->turn_count; walk->turn_count--) {
        struct turn *last = &walk->turns[walk->turn_count - 1];
        if (last->taken++ < last->most)
            return true;
    }
    return false;
}

void phrase_walk_free(struct phrase_walk *walk)
{
    free(walk->turns);
}
