/* The way through a script's statements, which a session takes too. */
#pragma once

#include "controlplane/sql/bind/catalog.h"
#include "controlplane/sql/bind/turns.h"
#include "controlplane/sql/parse/parser.h"

struct walk {
    struct binder binder;
    struct parser parser;
    struct bound_script *bound;
    uint32_t settings_floor; /* the settings that were there before the script */
    const char *zone_name;
    bool *wraps;          /* outlives the walk: see struct expr_context */
    struct span open_set; /* the start of the statement set that is open, if it has a size */
    struct turns turns;
};

/* statement.c. These fail as the binder's functions do. */
void walk_follow_settings(struct walk *walk);
void walk_apply(struct walk *walk, const struct statement *statement);
/* Once all the statements of a job are there. */
void walk_finish_job(struct walk *walk);
