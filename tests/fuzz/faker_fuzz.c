/* A faker expression: a byte picks its column's type. What is accepted must give values of it. */
#include "operators/connectors/faker/field.h"
#include "operators/text/utf8.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    struct arena arena = {0};
    const struct type *types[] = {
        type_sized(&arena, TYPE_VARCHAR, 20, 0),
        type_of(TYPE_VARCHAR),
        type_of(TYPE_INT),
        type_sized(&arena, TYPE_DECIMAL, 5, 2),
        type_of(TYPE_FLOAT),
        type_of(TYPE_TIMESTAMP),
        type_of(TYPE_DATE),
        type_of(TYPE_BOOLEAN),
    };
    const struct type *type = types[data[0] % COUNT_OF(types)];
    struct slice text = arena_copy_slice(&arena, (struct slice){(const char *)data + 1, size - 1});
    struct option_pair pair = {"fields.c.expression", text.data, "job.sql:1:1"};
    struct generator_request request = {&arena, {1, &pair}, .is_read = &(bool){false}};
    struct value_maker maker;
    struct error error = {0};
    bool is_accepted = faker_plan_field(&request, "fields.c", "fields.c", type, &maker, &error);
    assert(is_accepted != error_is_set(&error));
    for (uint64_t bits = 0; is_accepted && bits < 16; bits++) {
        struct value value = maker.make(maker.plan, bits, 0, &arena);
        if (!type_is_string(type))
            continue;
        assert(value.bytes.size <= maker.most_bytes && !utf8_find_invalid(value.bytes));
        assert(utf8_length(value.bytes) <= (size_t)type->precision);
    }
    arena_free(&arena);
    return 0;
}
