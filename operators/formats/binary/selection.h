/* What a request reads of its schema, as a tree that is laid over a writer's schema by name. */
#pragma once

#include "operators/formats/codec/decoding.h"
#include "operators/formats/columns/names.h"

/* Of a writer's schema, and of its values. */
#define SCHEMA_DEEPEST 100

enum selection_role {
    SELECTION_SKIPPED,
    SELECTION_WHOLE,  /* becomes one value */
    SELECTION_SPREAD, /* a ROW whose fields go to columns of their own */
};

struct selection {
    const struct type *type;
    const char *name; /* for messages: "device.geo.lat"; empty for the record */
    enum selection_role role;
    bool is_inferred;         /* see struct format_request */
    uint32_t column;          /* or NO_COLUMN. A spread ROW's is NULL when the ROW is */
    struct selection *fields; /* one for each of the type's */
};

const struct selection *selection_of(struct arena *arena, const struct format_request *request);
/* For writing. */
const struct selection *selection_of_all(struct arena *arena, const struct type *schema);

/* For each field of the ROW, the place of the closest of `names`, or NO_FIELD. Fails if a field
 * that is not skipped has two. */
uint32_t *selection_match(struct arena *arena, const struct selection *row,
                          const char *const *names, uint32_t count, struct error *error);
/* Refuses a ROW of which the writer has nothing, and a missing field that is NOT NULL. Others are
 * told of once, and so is a field that an inferred ROW lacks. */
bool selection_check_missing(const struct selection *row, const uint32_t *places,
                             const char *const *names, uint32_t count, const struct notes *notes,
                             struct error *error);
/* The writer's `field` is `what`, and cannot fill it. `fitting` may be NULL. Returns false. */
bool selection_refuse(struct arena *arena, const struct selection *selection, const char *field,
                      const char *what, const struct type *fitting, struct error *error);
