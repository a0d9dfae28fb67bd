/* Flink runs a script's statements as jobs of their own, each with the settings of its moment, and
 * weir runs them together as one. This refuses a script in which that would change a result. */
#pragma once

#include "controlplane/sql/bind/binder.h"

/* Zeroed, it has no statement. */
struct turns {
    uint32_t count;
    struct turn *items;
};

/* Notes a statement under the current settings. `set` is its statement set's start, or empty. */
void turns_add(struct binder *binder, struct turns *turns, const struct bound_statement *statement,
               struct span set);
/* At the script's end. */
void turns_check_settings(struct binder *binder, const struct turns *turns);
/* Likewise. An INSERT OVERWRITE needs batch mode, and its folder to itself. */
void turns_check_overwrites(struct binder *binder, const struct bound_script *bound);
