/* Has each relation choose its steps. */
#include "controlplane/sql/plan/operators/operators.h"
#include "dataplane/clock.h"

struct step *lower(struct planner *planner, const struct relation *relation)
{
    struct step *step = relation->class->lower(planner, relation);
    bool waits = step->updater && planner->is_batch && !planner->needs_changes;
    return waits ? step_final_rows(planner, step) : step;
}

bool relation_is_bounded(struct planner *planner, const struct relation *relation)
{
    if (relation->class->is_bounded)
        return relation->class->is_bounded(planner, relation);
    for (uint32_t i = 0; i < relation->input_count; i++) {
        if (!relation_is_bounded(planner, relation->inputs[i]))
            return false;
    }
    return true;
}

struct connector_settings planner_connector_settings(const struct planner *planner)
{
    const struct settings *settings = planner->settings;
    enum result_mode mode = (enum result_mode)settings_integer(settings, RESULT_MODE_KEY);
    return (struct connector_settings){
        .result_mode =
            mode == RESULT_TABLE && !planner->plan->bound->is_alone ? RESULT_TABLEAU : mode,
        .zone = planner->statement->zone,
        .bad_rows = planner->bad_rows,
        .idle_timeout_ms = settings_integer(settings, "table.exec.source.idle-timeout") / NS_PER_MS,
        .future_limit_ms = settings_integer(settings, "table.exec.source.future-limit") / NS_PER_MS,
        .rows_per_second = settings_integer(settings, "table.exec.source.rows-per-second"),
        .record_limit_bytes = (size_t)settings_integer(settings, "limits.record-size"),
        .cdc_events_duplicate =
            settings_boolean(settings, "table.exec.source.cdc-events-duplicate"),
        .drop_nulls = settings_integer(settings, "table.exec.sink.not-null-enforcer") != 0,
        .checkpoint_wait_ms =
            settings_integer(settings, "execution.checkpointing.interval") / NS_PER_MS +
            settings_integer(settings, "execution.checkpointing.timeout") / NS_PER_MS,
        .retained_count =
            settings_text(settings, "execution.checkpointing.dir")
                ? (uint32_t)settings_integer(settings, "execution.checkpointing.num-retained")
                : 0,
    };
}

void refuse_plain_time(struct planner *planner, struct span span, const char *user,
                       const char *column)
{
    planner_fail_at(planner, span,
                    "%s needs a time attribute, and '%s' is not one; declare it in its table "
                    "with WATERMARK FOR, or use a column AS PROCTIME(). A time attribute "
                    "becomes a plain timestamp in an expression, a regular join or a GROUP BY "
                    "without a window",
                    user, column);
}

void refuse_updates(struct planner *planner, struct span span, const char *user,
                    const struct step *from)
{
    planner_fail_at(planner, span, "%s needs an input that only inserts, but %s updates its rows",
                    user, explain_name(planner->arena, from->updater));
}
