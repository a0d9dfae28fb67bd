#include "controlplane/http/call.h"

#include <microhttpd.h>

#include "controlplane/job/control.h"
#include "dataplane/printf.h"

static int append(const char *text, size_t size, void *answer)
{
    bytes_append(answer, text, size);
    return 0;
}

json_t *call_read_object(struct call *call)
{
    json_error_t fault;
    json_t *body = call->body.size ? json_loadb(call->body.data, call->body.size,
                                                JSON_REJECT_DUPLICATES, &fault)
                                   : json_object();
    if (json_is_object(body))
        return body;
    call_refuse(call, MHD_HTTP_BAD_REQUEST, "the body must be a JSON object%s%s", body ? "" : ": ",
                body ? "" : fault.text);
    json_decref(body);
    return NULL;
}

void call_answer(struct call *call, unsigned status, json_t *value)
{
    assert(value);
    call->status = status;
    call->content_type = CALL_JSON;
    json_dump_callback(value, append, call->answer, JSON_COMPACT | JSON_REAL_PRECISION(12));
    bytes_append_char(call->answer, '\n');
    json_decref(value);
}

void *call_refuse(struct call *call, unsigned status, const char *format, ...)
{
    char text[512];
    FORMAT_INTO(text, sizeof text, format);
    call_answer(call, status, json_pack("{s[o]}", "errors", json_text(text)));
    return NULL;
}
