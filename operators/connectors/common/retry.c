#include "operators/connectors/common/retry.h"

#include "dataplane/clock.h"
#include "dataplane/log.h"

#define FIRST_DELAY_NS (50 * NS_PER_MS)
#define LONGEST_DELAY_NS (2 * NS_PER_SECOND)
#define NAP_NS (10 * NS_PER_MS)

static _Atomic bool limits_have_expired;

void retry_expire_limits(void)
{
    limits_have_expired = true;
}

static struct symptoms *symptoms_of(const struct retry *retry)
{
    return (struct symptoms *)&retry->stage->symptoms;
}

void retry_failed(struct retry *retry, const char *cause)
{
    int64_t now_ns = clock_now_ns();
    if (!retry->since_ns) {
        log_warning("%s is unavailable, so weir keeps trying: %s", retry->server, cause);
        retry->since_ns = now_ns;
    }
    if (retry->stage) {
        sampled_text_offer(&symptoms_of(retry)->unanswered, "%s is unavailable: %s", retry->server,
                           cause);
        symptoms_of(retry)->unanswered_since_ns = retry->since_ns;
    }
    retry->delay_ns = MIN(MAX(retry->delay_ns * 2, FIRST_DELAY_NS), LONGEST_DELAY_NS);
    retry->due_ns = now_ns + retry->delay_ns;
}

bool retry_is_due(const struct retry *retry)
{
    return !retry->since_ns || clock_now_ns() >= retry->due_ns;
}

bool retry_wait(struct retry *retry, const char *cause, struct error *error)
{
    if (!retry->stage)
        return error_set_transient(error, "%s is unavailable: %s", retry->server, cause);
    if (!stage_is_stopping(retry->stage))
        retry_failed(retry, cause);
    while (!stage_is_stopping(retry->stage)) {
        if (retry->limit_ns &&
            (limits_have_expired || clock_now_ns() - retry->since_ns >= retry->limit_ns))
            break;
        if (retry_is_due(retry))
            return true;
        clock_sleep_ns(NAP_NS);
    }
    return error_set_transient(error, "%s is unavailable: %s", retry->server, cause);
}

void retry_succeeded(struct retry *retry)
{
    if (!retry->since_ns)
        return;
    log_info("%s is back after %.1f s", retry->server,
             (double)(clock_now_ns() - retry->since_ns) / NS_PER_SECOND);
    retry->since_ns = retry->delay_ns = 0;
    if (retry->stage)
        symptoms_of(retry)->unanswered_since_ns = 0;
}

bool retry_until(struct retry *retry, bool (*attempt)(void *context, struct error *), void *context,
                 struct error *error)
{
    for (;;) {
        struct error cause = {0};
        if (attempt(context, &cause)) {
            retry_succeeded(retry);
            return true;
        }
        if (cause.kind != ERROR_TRANSIENT)
            return error_set(error, "%s", cause.text);
        if (!retry_wait(retry, cause.text, error))
            return false;
    }
}
