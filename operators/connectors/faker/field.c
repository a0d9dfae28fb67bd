#include "operators/connectors/faker/field.h"

#include "operators/connectors/faker/expression.h"
#include "operators/expression/cast_text.h"
#include "operators/text/utf8.h"

/* The proof tries texts up to this many bytes in all, which takes some tens of milliseconds. */
#define PROOF_LIMIT_BYTES (2 << 20)

struct fake_field {
    const struct phrase *phrase;
    const struct type *type;
    const struct zone *zone;
};

static bool is_time(const struct type *type)
{
    return type->kind >= TYPE_DATE && type->kind <= TYPE_TIMESTAMP_LTZ;
}

static struct value make_value(const void *plan, uint64_t bits, int64_t time_us,
                               struct arena *arena)
{
    const struct fake_field *field = plan;
    struct phrase_draw draw = {arena, bits, time_us, field->zone};
    if (field->phrase->kind == PHRASE_TIME && is_time(field->type))
        return generator_time(field->type, field->zone, phrase_draw_time(field->phrase, &draw));
    struct slice text = phrase_draw(field->phrase, &draw);
    if (type_layout(field->type) == LAYOUT_BYTES)
        return (struct value){.bytes = text};
    struct value value = {0};
    bool is_read = cast_from_text(text, field->type, field->zone, &value);
    assert(is_read);
    return value;
}

/* CAST would cut a fraction off. */
static bool is_value(const struct fake_field *field, struct slice text)
{
    return cast_from_text(text, field->type, field->zone, &(struct value){0}) &&
           !(type_is_integer(field->type) && memchr(text.data, '.', text.size));
}

/* If a number fits its type, so does one with lesser digits, unless they are in an exponent. */
static bool check_each_text(const struct fake_field *field, const char *type, struct error *error)
{
    struct arena scratch = {0};
    struct phrase_walk walk = {.skips_digits = type_is_numeric(field->type)};
    struct phrase_draw draw = {&scratch, .walk = &walk};
    size_t tried_bytes = 0;
    do {
        arena_reset(&scratch);
        struct slice text = phrase_draw(field->phrase, &draw);
        bool has_exponent = memchr(text.data, 'e', text.size) || memchr(text.data, 'E', text.size);
        tried_bytes += field->phrase->most_bytes;
        if (!is_value(field, text))
            error_set(error, "it can give '%s', which is no %s; change the expression or the type",
                      excerpt_of(text).text, type);
        else if (tried_bytes > PROOF_LIMIT_BYTES || (walk.has_skipped && has_exponent))
            error_set(error,
                      "it has too many values to check that each fits %s; make the column a "
                      "STRING, and CAST that",
                      type);
    } while (!error_is_set(error) && phrase_walk_on(&walk));
    phrase_walk_free(&walk);
    arena_free(&scratch);
    return !error_is_set(error);
}

static bool check_type(struct arena *arena, const struct fake_field *field, struct error *error)
{
    const struct type *type = field->type;
    const struct phrase *phrase = field->phrase;
    const char *name = type_name(arena, type);
    if (type_is_string(type))
        return phrase->most_characters <= (uint32_t)type->precision ||
               error_set(error, "it can give %u characters, too many for %s; widen the type",
                         phrase->most_characters, name);
    if (!type_is_numeric(type) && !is_time(type) && type->kind != TYPE_BOOLEAN)
        return error_set(error, "faker makes no %s; use a computed column", name);
    if (!phrase->has_time)
        return check_each_text(field, name, error);
    return (phrase->kind == PHRASE_TIME && is_time(type)) ||
           error_set(error,
                     is_time(type)
                         ? "for a %s, the time's call must stand alone; remove the rest"
                         : "it gives a time, which is no %s; change the expression or the type",
                     name);
}

bool faker_plan_field(struct generator_request *request, const char *key, const char *owner,
                      const struct type *type, struct value_maker *maker, struct error *error)
{
    const struct option_pair *pair = generator_option(request, key, "expression");
    if (!pair && !(pair = generator_option(request, owner, "expression")))
        return error_set(error, "the option '%s.expression' is missing; every field needs one",
                         owner);
    struct fake_field *field = ARENA_NEW(request->arena, struct fake_field, 1);
    *field = (struct fake_field){expression_phrase(request->arena, slice_of(pair->value), error),
                                 type, request->zone};
    if (!field->phrase || !check_type(request->arena, field, error))
        return error_prefix(error, "%s: '%s': ", pair->where, pair->key);
    *maker = (struct value_maker){make_value, field, field->phrase->most_bytes};
    return true;
}
