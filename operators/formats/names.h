/* Finds a ROW's field by a name that may be spelt a little differently. */
#pragma once

#include "operators/expression/type.h"

#define NO_FIELD UINT32_MAX

enum name_folding {
    FOLD_CASE,            /* "UserId" is userid */
    FOLD_CASE_AND_BLANKS, /* "User ID" and "user-id" are user_id */
};

struct name_index {
    const struct type *row;
    enum name_folding folding;
    uint32_t mask;
    uint32_t *slots; /* fields, by the hash of their folded names */
};

struct name_match {
    uint32_t field;   /* NO_FIELD if none matches, or if several do and none exactly */
    uint32_t similar; /* under FOLD_CASE, one that would match but for blanks, or NO_FIELD */
    bool is_exact;
};

struct name_index name_index_build(struct arena *arena, const struct type *row,
                                   enum name_folding folding);
struct name_match name_index_find(const struct name_index *index, struct slice name);
