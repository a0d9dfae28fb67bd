/* All that is wrong with a script: the first fault of each statement, and of each table's options.
 * What only follows from an earlier fault is left out. */
#include "controlplane/cli/command.h"
#include "controlplane/sql/session.h"
#include "dataplane/log.h"

#define MOST_FAULTS 50

struct faults {
    struct arena arena;
    uint32_t count, lost_count;
    const char **texts;
    const char **lost; /* the tables, views and catalogs that could not be created */
};

static void add_fault(struct faults *faults, const struct error *error)
{
    for (uint32_t i = 0; i < faults->lost_count; i++) {
        if (strstr(error->text,
                   arena_printf(&faults->arena, "unknown table '%s'", faults->lost[i])) ||
            strstr(error->text,
                   arena_printf(&faults->arena, "unknown catalog '%s'", faults->lost[i])))
            return;
    }
    for (uint32_t i = 0; i < faults->count; i++) {
        if (strcmp(faults->texts[i], error->text) == 0)
            return;
    }
    if (faults->count < MOST_FAULTS)
        *ARENA_APPEND(&faults->arena, faults->texts, faults->count) =
            arena_strdup(&faults->arena, error->text);
}

static void check_table(void *context, const struct table_definition *table)
{
    struct faults *faults = context;
    struct error error = {0};
    if (!connector_check_options(&faults->arena, table, &error))
        add_fault(faults, &error);
}

static void check_statements(struct faults *faults, struct sql_session *session,
                             const struct settings *settings)
{
    for (uint32_t failed_count = 0; failed_count < 4 * MOST_FAULTS;) {
        struct error error = {0};
        const struct bound_script *bound = sql_session_next(session, &error);
        if (!bound && !error_is_set(&error))
            return;
        if (bound && bound->statement_count)
            sql_plan_again(&faults->arena, bound, false, settings, &(struct plan){0}, &error);
        if (!error_is_set(&error))
            continue;
        failed_count++;
        add_fault(faults, &error);
        if (!bound && sql_session_created_name(session))
            *ARENA_APPEND(&faults->arena, faults->lost, faults->lost_count) =
                sql_session_created_name(session);
    }
}

static void ignore_line(void *context UNUSED, const char *line UNUSED)
{
}

void command_list_faults(const struct arguments *arguments, const struct script *script,
                         struct error *error)
{
    struct faults faults = {0};
    struct settings settings = {0};
    struct error own = {0};
    struct sql_session *session = NULL;
    add_fault(&faults, error);
    log_redirect(ignore_line, NULL); /* its notices have been given */
    if (arguments_apply_settings(arguments, &settings, &own) &&
        (session = sql_session_open(&faults.arena, &settings, &own)) &&
        sql_session_feed(session, script->name, 0, script->text, &own)) {
        check_statements(&faults, session, &settings);
        sql_session_each_table(session, check_table, &faults);
    }
    log_redirect(NULL, NULL);
    for (uint32_t i = 0; faults.count > 1 && i < faults.count; i++)
        log_info("error: %s", faults.texts[i]);
    if (faults.count > 1) {
        error_clear(error);
        error_set(error, "%s has %u%s faults", script->name, faults.count,
                  faults.count == MOST_FAULTS ? " or more" : "");
    }
    sql_session_close(session);
    settings_free(&settings);
    arena_free(&faults.arena);
}
