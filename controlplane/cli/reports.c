/* Prints what statements give without running a job. */
#include <stdio.h>

#include "controlplane/cli/command.h"
#include "operators/connectors/console/printer.h"

static bool print_rows(const struct bound_report *report, const struct settings *settings,
                       struct error *error)
{
    struct arena arena = {0};
    struct printer printer;
    struct bytes text = {0};
    struct connector_settings style = {
        .result_mode = (enum result_mode)settings_integer(settings, RESULT_MODE_KEY)};
    size_t width = report->row->field_count;
    bool ok = printer_plan(&printer, &arena, report->row, false, &style, error);
    if (ok) {
        for (uint32_t i = 0; i < report->row_count; i++)
            grid_fit_row(&printer.grid, &report->cells[i * width], &text);
        text.size = 0;
        printer_begin(&printer, &arena, &text);
        for (uint32_t i = 0; i < report->row_count; i++)
            printer_add(&printer, &report->cells[i * width], &text);
        printer_end(&printer, &text);
        fputs(bytes_text(&text), stdout);
    }
    bytes_free(&text);
    arena_free(&arena);
    return ok;
}

/* The statement by itself has no state to be compared with. */
static bool print_plan(const struct bound_script *whole, struct bound_statement *statement,
                       const struct settings *settings, struct error *error)
{
    struct bound_script alone = *whole;
    alone.statement_count = 1;
    alone.statements = statement;
    struct job job = {0};
    settings_copy(&job.settings, settings);
    bool ok = job_plan_bound(&job, &alone, error);
    job.config.fresh = job.config.fresh_skips_from = true;
    ok = ok && command_explain_job(&job, error);
    job_free(&job);
    return ok;
}

bool command_print_reports(const struct bound_script *bound, const struct settings *settings,
                           struct error *error)
{
    bool ok = true;
    for (uint32_t i = 0; ok && i < bound->report_count; i++) {
        const struct bound_report *report = &bound->reports[i];
        if (report->text)
            fputs(report->text, stdout);
        else if (report->row)
            ok = print_rows(report, settings, error);
        else
            ok = print_plan(bound, report->explained, settings, error);
    }
    fflush(stdout);
    return ok;
}
