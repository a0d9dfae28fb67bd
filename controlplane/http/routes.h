/* Finds a call's route, checks that the caller may use it, and gives it a view of the job. */
#pragma once

#include "controlplane/http/access.h"

struct router {
    struct access access;
    struct exchange *exchange;
    struct view *view; /* the newest that it has taken */
};

void router_answer(struct router *self, struct call *call);

/* A route returns its JSON, whose status is 200 unless it sets another; or NULL if it has answered.
 */

/* rest_job.c */
json_t *rest_config(struct call *call);
json_t *rest_overview(struct call *call);
json_t *rest_jobs(struct call *call);
json_t *rest_jobs_overview(struct call *call);
json_t *rest_job(struct call *call);
json_t *rest_job_status(struct call *call);
json_t *rest_job_config(struct call *call);
json_t *rest_job_plan(struct call *call);
json_t *rest_backpressure(struct call *call);
json_t *rest_latency(struct call *call);

/* rest_health.c */
json_t *rest_diagnosis(struct call *call);
json_t *rest_outcome(struct call *call);

/* rest_query.c */
json_t *rest_tables(struct call *call);
json_t *rest_query(struct call *call);

/* rest_checkpoints.c */
json_t *rest_checkpoints(struct call *call);
json_t *rest_checkpoint_config(struct call *call);
json_t *rest_checkpoint_details(struct call *call);
json_t *rest_checkpoint_subtasks(struct call *call);

/* rest_operations.c */
json_t *rest_trigger_checkpoint(struct call *call);
json_t *rest_trigger_savepoint(struct call *call);
json_t *rest_trigger_stop(struct call *call);
json_t *rest_cancel(struct call *call);
json_t *rest_checkpoint_outcome(struct call *call);
json_t *rest_savepoint_outcome(struct call *call);

/* prometheus.c */
json_t *prometheus_answer(struct call *call);
