/* Identities and signatures, which decide what survives an edit. All their text is part of the
 * stored format.
 *
 * 1. A column is named by its lineage: how it is computed from bare source column names. Aliases,
 *    filters, the way that calcs are split, and all but a union's first branch leave no trace.
 * 2. Types appear by representation. Their widths are listed apart.
 * 3. A meaning ends in a hash of the operators upstream: state that was built from the output of
 *    one operator is wrong for that of another.
 * 4. A calc's meaning leaves out what it computes, so that the expression on which a job is stuck
 *    can be mended while rows are in flight to it. For that reason too, TRY_CAST counts as CAST.
 * 5. A sum that was widened to a DECIMAL (see widening.h) is still called an integer where it is
 *    stored as a row's field, which is the same for both. A key or a sort key is not.
 * 6. An outline is written as a meaning is, but over the outlines upstream. It lists aggregates,
 * and the columns that are stored beside them, as parts.
 */
#pragma once

#include "controlplane/sql/plan/stored_text.h"

/* A meaning while it is written. */
struct meaning {
    struct arena *arena;
    struct bytes text;
    uint32_t width_count;
    uint32_t *widths;
    bool is_outline;
};

/* Fills in a step's lineage, and its node's identity and signatures, after those of its inputs. */
void identity_assign(struct arena *arena, struct step *step);

/* For the classes. */
void meaning_add_type(struct meaning *meaning, const struct type *type);
void meaning_add_row(struct meaning *meaning, const char *label, const struct step_input *input);
const char *identity_signature(struct arena *arena, const struct step_input *input,
                               const char **names);
/* What the readers of a step's rows rest on. */
const char *identity_premises_after(struct arena *arena, const struct step *from, bool in_outline);
/* Lists the columns of its only input in a step's outline, under these names. */
void identity_outline_input(struct arena *arena, const struct step *step, const char **names);
/* Returns whether the name is new. */
bool identity_add_name(struct arena *arena, struct name_list *list, const char *name);
