#include "operators/formats/registry/client.h"

#include <curl/curl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>

#include "dataplane/disk.h"
#include "dataplane/memory.h"
#include "operators/connectors/common/secret.h"
#include "operators/text/json_tree.h"

#define ANSWER_LIMIT_BYTES ((size_t)16 << 20)
#define STORE_LIMIT_BYTES ((size_t)16 << 20)
#define CONNECT_MS 5000L
#define REQUEST_MS 20000L
#define POLL_MS 20
#define MEDIA_TYPE "application/vnd.schemaregistry.v1+json"

struct client {
    struct registry public;
    const _Atomic bool *is_cancelled;
    const char **urls;
    uint32_t url_count, current;
    CURLM *multi;
    CURL *easy;
    struct curl_slist *headers;
    struct bytes answer;
    char problem[CURL_ERROR_SIZE];
};

/* NULL if it is not set, and after an error. */
static const char *secret_of(struct registry *self, const char *key, struct error *error)
{
    const char *value = setting_text(self->settings, key);
    const char *whole_key = arena_printf(&self->arena, "%s%s", self->request->prefix, key);
    return value ? secret_resolve(&self->arena, whole_key, value, error) : NULL;
}

static bool read_urls(struct client *client, struct error *error)
{
    struct arena *arena = &client->public.arena;
    const char *list = secret_of(&client->public, "url", error);
    while (list && *(list += strspn(list, ", "))) {
        struct slice url = {list, strcspn(list, ", ")}, rest = url;
        list += url.size;
        while (url.size && url.data[url.size - 1] == '/')
            url.size--;
        *ARENA_APPEND(arena, client->urls, client->url_count) = arena_copy_slice(arena, url).data;
        if (!text_take_ignoring_case(&rest, "http://") &&
            !text_take_ignoring_case(&rest, "https://"))
            list = NULL;
    }
    return (list && client->url_count) ||
           error_set(error, "'%surl' must be the registry's URL, such as 'http://localhost:8081'",
                     client->public.request->prefix);
}

static bool set_login(struct client *client, struct error *error)
{
    struct registry *self = &client->public;
    const char *prefix = self->request->prefix;
    const char *user = secret_of(self, "basic-auth.user-info", error);
    const char *token = secret_of(self, "bearer-auth.token", error);
    int source = setting_choice(self->settings, "basic-auth.credentials-source");
    if (source && (source == 1) != (user != NULL))
        error_set(error, "'%sbasic-auth.user-info' goes with the credentials source USER_INFO",
                  prefix);
    if (!token && setting_is_stated(self->settings, "bearer-auth.credentials-source"))
        error_set(error, "'%sbearer-auth.token' is not set", prefix);
    if (token && (user || strpbrk(token, "\r\n")))
        error_set(error, "'%sbearer-auth.token' must be one line, and the only login", prefix);
    curl_easy_setopt(client->easy, CURLOPT_USERPWD, user);
    curl_easy_setopt(client->easy, CURLOPT_XOAUTH2_BEARER, token);
    curl_easy_setopt(client->easy, CURLOPT_HTTPAUTH, token ? CURLAUTH_BEARER : CURLAUTH_BASIC);
    return !error_is_set(error);
}

/* The data is NULL if the option is not set, and after an error. */
static struct curl_blob read_store(struct registry *self, const char *key, bool *is_pem,
                                   struct error *error)
{
    const char *path = setting_text(self->settings, key);
    struct bytes bytes = {0};
    bool ok = path && disk_read_up_to(disk_system(), path, STORE_LIMIT_BYTES, &bytes, error);
    struct slice store = arena_take(&self->arena, &bytes);
    *is_pem = text_find(store, slice_of("-----BEGIN"), 0) != TEXT_NOT_FOUND;
    if (text_starts_with(store, "\xFE\xED\xFE\xED"))
        ok = error_set(error,
                       "'%s%s' is a JKS store; convert it with `keytool -importkeystore "
                       "-deststoretype PKCS12`",
                       self->request->prefix, key);
    return (struct curl_blob){ok ? (void *)store.data : NULL, store.size, CURL_BLOB_COPY};
}

static bool unpack_certificates(struct arena *arena, struct curl_blob *store, const char *password)
{
    const unsigned char *at = store->data;
    PKCS12 *archive = d2i_PKCS12(NULL, &at, (long)store->len);
    EVP_PKEY *key = NULL;
    X509 *own = NULL;
    STACK_OF(X509) *others = NULL;
    BIO *pem = BIO_new(BIO_s_mem());
    bool ok = pem && archive && PKCS12_parse(archive, password, &key, &own, &others) &&
              (!own || PEM_write_bio_X509(pem, own));
    for (int i = 0; ok && i < sk_X509_num(others); i++)
        ok = PEM_write_bio_X509(pem, sk_X509_value(others, i));
    char *text = NULL;
    store->len = ok ? (size_t)BIO_get_mem_data(pem, &text) : 0;
    store->data = store->len ? arena_copy(arena, text, store->len) : NULL;
    BIO_free(pem);
    sk_X509_pop_free(others, X509_free);
    X509_free(own);
    EVP_PKEY_free(key);
    PKCS12_free(archive);
    ERR_clear_error();
    return store->data;
}

static bool set_tls(struct client *client, struct error *error)
{
    struct registry *self = &client->public;
    bool is_pem;
    struct curl_blob store = read_store(self, "ssl.truststore.location", &is_pem, error);
    const char *password = secret_of(self, "ssl.truststore.password", error);
    if (store.data && !is_pem && !unpack_certificates(&self->arena, &store, password))
        return error_set(error,
                         "'%sssl.truststore.location' gives no certificate as PEM or PKCS#12; "
                         "check the file and its password",
                         self->request->prefix);
    if (store.data) {
        curl_easy_setopt(client->easy, CURLOPT_CAINFO_BLOB, &store);
        curl_easy_setopt(client->easy, CURLOPT_CAINFO, NULL);
        curl_easy_setopt(client->easy, CURLOPT_CAPATH, NULL);
    }
    store = read_store(self, "ssl.keystore.location", &is_pem, error);
    password = secret_of(self, "ssl.keystore.password", error);
    if (store.data) {
        curl_easy_setopt(client->easy, CURLOPT_SSLCERT_BLOB, &store);
        curl_easy_setopt(client->easy, CURLOPT_SSLCERTTYPE, is_pem ? "PEM" : "P12");
        /* Without one, OpenSSL would ask the terminal. */
        curl_easy_setopt(client->easy, CURLOPT_KEYPASSWD, password ? password : "");
    }
    return !error_is_set(error);
}

static size_t receive(char *data, UNUSED size_t one, size_t size, void *context)
{
    struct bytes *answer = context;
    bytes_append(answer, data, size);
    return answer->size > ANSWER_LIMIT_BYTES ? CURL_WRITEFUNC_ERROR : size;
}

struct registry *registry_open(const struct format_request *request,
                               struct format_settings settings, const _Atomic bool *is_cancelled,
                               struct error *error)
{
    struct client *client = NEW(struct client, 1);
    *client = (struct client){{.request = request, settings}, is_cancelled};
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || !(client->multi = curl_multi_init()) ||
        !(client->easy = curl_easy_init()))
        memory_exhausted();
    client->headers = curl_slist_append(curl_slist_append(NULL, "Content-Type: " MEDIA_TYPE),
                                        "Accept: " MEDIA_TYPE ", application/json");
    CURL *easy = client->easy;
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, client->headers);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, &client->answer);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, client->problem);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L); /* a subject may be called ".." */
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, REQUEST_MS);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_MS);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "weir");
    if (read_urls(client, error) && set_login(client, error) && set_tls(client, error))
        return &client->public;
    registry_close(&client->public);
    return NULL;
}

void registry_close(struct registry *registry)
{
    struct client *client = (struct client *)registry;
    if (!client)
        return;
    curl_easy_cleanup(client->easy);
    curl_multi_cleanup(client->multi);
    curl_slist_free_all(client->headers);
    curl_global_cleanup();
    bytes_free(&client->answer);
    arena_free(&registry->arena);
    free(client);
}

static CURLcode transfer(struct client *client)
{
    int running = curl_multi_add_handle(client->multi, client->easy) == CURLM_OK;
    while (running && !(client->is_cancelled && *client->is_cancelled) &&
           curl_multi_perform(client->multi, &running) == CURLM_OK) {
        if (running)
            curl_multi_poll(client->multi, NULL, 0, POLL_MS, NULL);
    }
    const CURLMsg *done = curl_multi_info_read(client->multi, &running);
    CURLcode code = done ? done->data.result : CURLE_ABORTED_BY_CALLBACK;
    curl_multi_remove_handle(client->multi, client->easy);
    return code;
}

static void explain_failure(const struct client *client, CURLcode code, struct error *error)
{
    const char *prefix = client->public.request->prefix;
    const char *cause = *client->problem ? client->problem : curl_easy_strerror(code);
    if (code == CURLE_WRITE_ERROR)
        error_set(error, "the answer is over 16 MB");
    else if (code == CURLE_URL_MALFORMAT)
        error_set(error, "%s; check '%surl'", cause, prefix);
    else if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        error_set(error, "%s; check the host's name and '%sssl.truststore.location'", cause,
                  prefix);
    else if (code == CURLE_SSL_CERTPROBLEM)
        error_set(error, "%s; check '%sssl.keystore.location' and its password", cause, prefix);
    else
        error_set_transient(error, "%s", cause);
}

/* A proxy before a registry that is away may answer 404 too. */
static void explain_status(struct registry *self, const json_t *answer, struct error *error)
{
    long status = self->status;
    bool may_pass =
        status == 200 || status == 404 || status == 408 || status == 429 || status >= 500;
    (may_pass ? error_set_transient : error_set)(error, "status %ld", status);
    struct slice message = slice_of(json_member_text(answer, "message"));
    if (status == 401 || status == 403)
        error_append(error, "; check '%sbasic-auth.user-info' or '%sbearer-auth.token'",
                     self->request->prefix, self->request->prefix);
    else if (message.size)
        error_append(error, " (%s)", json_quoted(&self->arena, utf8_clip(message, 600)));
    else if (status < 500)
        error_append(error, " without a registry's answer; check '%surl'", self->request->prefix);
    if (status == 404 && !json_is_integer(json_object_get(answer, "error_code")))
        self->status = 0;
}

static const json_t *call_one(struct client *client, const char *url, const char *path,
                              struct error *error)
{
    struct registry *self = &client->public;
    client->answer.size = 0;
    client->problem[0] = '\0';
    self->status = 0;
    curl_easy_setopt(client->easy, CURLOPT_URL, arena_printf(&self->arena, "%s%s", url, path));
    CURLcode code = transfer(client);
    if (code == CURLE_OK) {
        curl_easy_getinfo(client->easy, CURLINFO_RESPONSE_CODE, &self->status);
        const json_t *answer =
            json_keep(&self->arena, json_loads(bytes_text(&client->answer), 0, NULL));
        if (answer && self->status == 200)
            return answer;
        explain_status(self, answer, error);
    } else {
        explain_failure(client, code, error);
    }
    error_prefix(error, "%s%s: ", secret_strip_url(&self->arena, url), path);
    return NULL;
}

const json_t *registry_call(struct registry *registry, const char *path, const json_t *body,
                            struct error *error)
{
    struct client *client = (struct client *)registry;
    if (body)
        curl_easy_setopt(client->easy, CURLOPT_POSTFIELDS, json_compact(&registry->arena, body));
    else
        curl_easy_setopt(client->easy, CURLOPT_HTTPGET, 1L);
    for (uint32_t left = client->url_count;; error_clear(error)) {
        const json_t *answer = call_one(client, client->urls[client->current], path, error);
        if (answer || error->kind == ERROR_PERMANENT || registry->status == 404 || !--left)
            return answer;
        client->current = (client->current + 1) % client->url_count;
    }
}
