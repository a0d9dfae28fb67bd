#include "operators/formats/registry/client.h"

#include "dataplane/memory.h"
#include "operators/text/json_tree.h"

static bool set_login(struct registry *self, struct error *error)
{
    const char *prefix = self->request->prefix;
    const char *user = web_secret(&self->web, "basic-auth.user-info", error);
    const char *token = web_secret(&self->web, "bearer-auth.token", error);
    int source = setting_choice(self->settings, "basic-auth.credentials-source");
    if (source && (source == 1) != (user != NULL))
        error_set(error, "'%sbasic-auth.user-info' goes with the credentials source USER_INFO",
                  prefix);
    if (!token && setting_is_stated(self->settings, "bearer-auth.credentials-source"))
        error_set(error, "'%sbearer-auth.token' is not set", prefix);
    if (token && (user || strpbrk(token, "\r\n")))
        error_set(error, "'%sbearer-auth.token' must be one line, and the only login", prefix);
    curl_easy_setopt(self->web.easy, CURLOPT_USERPWD, user);
    curl_easy_setopt(self->web.easy, CURLOPT_XOAUTH2_BEARER, token);
    curl_easy_setopt(self->web.easy, CURLOPT_HTTPAUTH, token ? CURLAUTH_BEARER : CURLAUTH_BASIC);
    return !error_is_set(error);
}

static bool is_set(const void *flag)
{
    return flag && *(const _Atomic bool *)flag;
}

struct registry *registry_open(const struct format_request *request,
                               struct format_settings settings, const _Atomic bool *is_cancelled,
                               struct error *error)
{
    struct registry *self = NEW(struct registry, 1);
    *self = (struct registry){request,
                              settings,
                              {settings.options, settings.specs, request->prefix, "url",
                               "application/vnd.schemaregistry.v1+json", is_set,
                               (const void *)is_cancelled}};
    if (web_open(&self->web, error) && set_login(self, error))
        return self;
    registry_close(self);
    return NULL;
}

void registry_close(struct registry *registry)
{
    if (registry)
        web_close(&registry->web);
    free(registry);
}

/* A proxy before a registry that is away may answer 404 too. */
static void explain_status(struct registry *self, const json_t *answer, struct error *error)
{
    long status = self->web.status;
    bool may_pass = status == 200 || status == 404 || web_status_may_pass(status);
    (may_pass ? error_set_transient : error_set)(error, "status %ld", status);
    struct slice message = slice_of(json_member_text(answer, "message"));
    if (status == 401 || status == 403)
        error_append(error, "; check '%sbasic-auth.user-info' or '%sbearer-auth.token'",
                     self->request->prefix, self->request->prefix);
    else if (message.size)
        error_append(error, " (%s)", json_quoted(&self->web.arena, utf8_clip(message, 600)));
    else if (status < 500)
        error_append(error, " without a registry's answer; check '%surl'", self->request->prefix);
    if (status == 404 && !json_is_integer(json_object_get(answer, "error_code")))
        self->web.status = 0;
}

const json_t *registry_call(struct registry *registry, const char *path, const json_t *body,
                            struct error *error)
{
    struct web_client *web = &registry->web;
    struct slice text = body ? slice_of(json_compact(&web->arena, body)) : (struct slice){0};
    for (uint32_t left = web->url_count;; error_clear(error), web_next_url(web)) {
        const json_t *answer;
        if (web_request(web, path, text, &web->arena, &answer, error)) {
            if (answer && web->status == 200)
                return answer;
            explain_status(registry, answer, error);
        }
        error_prefix(error, "%s%s: ", web_shown_url(web, &web->arena), path);
        if (error->kind == ERROR_PERMANENT || web->status == 404 || !--left)
            return NULL;
    }
}
