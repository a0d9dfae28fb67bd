#include "operators/connectors/common/references.h"

#include <fnmatch.h>

#include "operators/connectors/common/secret.h"
#include "operators/connectors/connector.h"
#include "operators/text/text.h"

static bool is_late(const struct connector *connector, const struct option_spec *spec,
                    const char *key)
{
    for (const char *const *early = connector->early_keys; early && *early; early++) {
        if (fnmatch(*early, key, 0) == 0)
            return false;
    }
    return spec && (spec->type == OPTION_SECRET ||
                    (connector->late_keys && fnmatch(connector->late_keys, spec->key, 0) == 0));
}

static bool is_formats_secret(struct arena *arena, const char *key)
{
    struct slice rest = slice_of(key);
    if (!text_take(&rest, "key."))
        text_take(&rest, "value.");
    const char *dot = strchr(rest.data, '.');
    const struct format *format =
        dot ? format_find(arena_copy_slice(arena, slice_between(rest.data, dot)).data,
                          &(struct error){0})
            : NULL;
    const struct option_spec *spec = format ? option_find(format->options, dot + 1) : NULL;
    return spec && spec->type == OPTION_SECRET;
}

bool references_resolve(struct arena *arena, struct option_pair *pairs, uint32_t count,
                        struct error *error)
{
    const struct option_pair *given =
        options_pair((struct options){count, pairs}, NULL, "connector");
    if (!given)
        return true;
    struct option_pair name = *given;
    if (!secret_resolve_plain(arena, NULL, &name, error))
        return false;
    const struct connector *connector = connector_named(name.value);
    for (uint32_t i = 0; connector && i < count; i++) {
        const struct option_spec *spec = option_find(connector->options, pairs[i].key);
        if (!is_late(connector, spec, pairs[i].key) && !is_formats_secret(arena, pairs[i].key) &&
            !secret_resolve_plain(arena, spec, &pairs[i], error))
            return false;
    }
    return true;
}
