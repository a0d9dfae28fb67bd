#include "operators/connectors/common/value_format.h"

#define VALUE_PREFIX "value."

static bool has_options(const struct table_definition *table, const char *prefix, const char *name)
{
    size_t prefix_size = strlen(prefix), name_size = strlen(name);
    for (uint32_t i = 0; i < table->options.count; i++) {
        const char *key = table->options.pairs[i].key;
        if (strncmp(key, prefix, prefix_size) == 0 &&
            strncmp(key + prefix_size, name, name_size) == 0 && key[prefix_size + name_size] == '.')
            return true;
    }
    return false;
}

const char *value_format_key(const struct table_definition *table, struct error *error)
{
    const struct option_pair *plain = options_pair(table->options, NULL, "format");
    const struct option_pair *prefixed = options_pair(table->options, NULL, "value.format");
    if (!plain && !prefixed)
        error_set(error, "set either 'format' or 'value.format'");
    else if (!plain || !prefixed)
        return plain ? "format" : "value.format";
    else if (strcmp(plain->value, prefixed->value) != 0)
        error_set(error,
                  "'format' is '%s' and 'value.format' is '%s', but both name the format of a "
                  "message's value; remove one",
                  plain->value, prefixed->value);
    else if (!has_options(table, VALUE_PREFIX, plain->value))
        return "format";
    else if (!has_options(table, "", plain->value))
        return "value.format";
    else
        error_set(error,
                  "the value's format has options that start with '%s.' and others that start with "
                  "'" VALUE_PREFIX "%s.'; give them all one prefix",
                  plain->value, plain->value);
    return NULL;
}

const struct format *value_format_of(const struct table_definition *table)
{
    struct error unused = {0};
    const char *key = value_format_key(table, &unused);
    return key ? format_find(options_pair(table->options, NULL, key)->value, &unused) : NULL;
}

static const struct type *metadata_of(const struct table_definition *table)
{
    const struct format *format = value_format_of(table);
    return format ? format->metadata : NULL;
}

uint32_t value_metadata_find(const struct table_definition *table, const char *key)
{
    const struct type *offered = metadata_of(table);
    if (!offered || !has_prefix(key, VALUE_PREFIX))
        return NO_COLUMN;
    return type_field_index(offered, key + strlen(VALUE_PREFIX));
}

void value_metadata_list(const struct table_definition *table, struct error *error)
{
    const struct type *offered = metadata_of(table);
    for (uint32_t i = 0; offered && i < offered->field_count; i++)
        error_append(error, "%s'" VALUE_PREFIX "%s'", i ? ", " : "; its format has ",
                     offered->fields[i].name);
}
