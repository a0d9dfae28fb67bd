/* Waiting for a server that has gone away: attempts at growing intervals, one line when it goes,
 * and one when it is back. One thread uses a `struct retry`, which starts as {stage, server}.
 * A service's step must not wait, so it uses retry_failed and retry_is_due.
 */
#pragma once

#include "checkpoint/task/operator.h"

struct retry {
    const struct stage *stage;
    const char *server; /* "table 'orders': Kafka at localhost:9092". It holds no secret */
    int64_t limit_ns;   /* retry_wait gives up after this long; zero for never */
    int64_t since_ns;   /* of the first failure; zero while all is well */
    int64_t delay_ns, due_ns;
};

/* Notes a failure, and sets the time of the next attempt. */
void retry_failed(struct retry *retry, const char *cause);
bool retry_is_due(const struct retry *retry);
/* Notes a failure, and sleeps until the next attempt. Fails, with a transient error, once the run
 * is stopping or the limit has passed; and at once without a stage, as while planning. */
bool retry_wait(struct retry *retry, const char *cause, struct error *error);
/* Calls `attempt` until it succeeds, its error is permanent, or retry_wait fails. */
bool retry_until(struct retry *retry, bool (*attempt)(void *context, struct error *), void *context,
                 struct error *error);
/* The user has asked the process to stop, so every limit counts as passed. Safe in a handler. */
void retry_expire_limits(void);
/* Costs nothing while all is well. */
void retry_succeeded(struct retry *retry);
