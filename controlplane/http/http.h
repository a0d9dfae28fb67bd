/* A job's HTTP server: Flink's REST routes, Prometheus metrics, and a page. See docs/http.md.
 *
 *     control thread                       HTTP thread
 *     observer.c,       ----- views ---->  server.c, access.c, routes.c,
 *     checkpoint_log.c  <-- operations --  rest_*.c, prometheus.c
 *
 * The two share only exchange.h and the desk for queries, which have no lock. So no client can hold
 * up the coordinator, and the server still answers while the control thread restores a checkpoint.
 */
#pragma once

#include "controlplane/job/job.h"

/* If rest.port is set, starts to listen, as an observer of the job. job_run must follow. */
bool http_serve(struct job *job, struct error *error);
