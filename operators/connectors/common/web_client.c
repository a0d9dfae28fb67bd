#include "operators/connectors/common/web_client.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>

#include "dataplane/disk.h"
#include "dataplane/memory.h"
#include "operators/connectors/common/secret.h"
#include "operators/text/json_tree.h"
#include "operators/text/text.h"

#define ANSWER_LIMIT_BYTES ((size_t)16 << 20)
#define STORE_LIMIT_BYTES ((size_t)16 << 20)
#define CONNECT_MS 5000L
#define REQUEST_MS 20000L
#define POLL_MS 20
#define BETWEEN_URLS ",; "

const char *web_secret(struct web_client *client, const char *key, struct error *error)
{
    const char *value = options_text(client->options, client->specs, key);
    const char *whole_key = arena_printf(&client->arena, "%s%s", client->prefix, key);
    return value ? secret_resolve(&client->arena, whole_key, value, error) : NULL;
}

static bool read_urls(struct web_client *client, struct error *error)
{
    struct arena *arena = &client->arena;
    const char *list = web_secret(client, client->urls_key, error);
    while (list && *(list += strspn(list, BETWEEN_URLS))) {
        struct slice url = {list, strcspn(list, BETWEEN_URLS)}, rest = url;
        list += url.size;
        while (url.size && url.data[url.size - 1] == '/')
            url.size--;
        *ARENA_APPEND(arena, client->urls, client->url_count) = arena_copy_slice(arena, url).data;
        if (!text_take_ignoring_case(&rest, "http://") &&
            !text_take_ignoring_case(&rest, "https://"))
            list = NULL;
    }
    return (list && client->url_count) ||
           error_set(error, "'%s%s' must be URLs that start with http:// or https://",
                     client->prefix, client->urls_key);
}

/* The data is NULL if the option is not set, and after an error. */
static struct curl_blob read_store(struct web_client *self, const char *key, bool *is_pem,
                                   struct error *error)
{
    const char *path = options_text(self->options, self->specs, key);
    struct bytes bytes = {0};
    bool ok = path && disk_read_up_to(disk_system(), path, STORE_LIMIT_BYTES, &bytes, error);
    struct slice store = arena_take(&self->arena, &bytes);
    *is_pem = text_find(store, slice_of("-----BEGIN"), 0) != TEXT_NOT_FOUND;
    if (text_starts_with(store, "\xFE\xED\xFE\xED"))
        ok = error_set(error,
                       "'%s%s' is a JKS store; convert it with `keytool -importkeystore "
                       "-deststoretype PKCS12`",
                       self->prefix, key);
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

static bool set_tls(struct web_client *self, struct error *error)
{
    bool is_pem;
    struct curl_blob store = read_store(self, "ssl.truststore.location", &is_pem, error);
    const char *password = web_secret(self, "ssl.truststore.password", error);
    if (store.data && !is_pem && !unpack_certificates(&self->arena, &store, password))
        return error_set(error,
                         "'%sssl.truststore.location' gives no certificate as PEM or PKCS#12; "
                         "check the file and its password",
                         self->prefix);
    if (store.data) {
        curl_easy_setopt(self->easy, CURLOPT_CAINFO_BLOB, &store);
        curl_easy_setopt(self->easy, CURLOPT_CAINFO, NULL);
        curl_easy_setopt(self->easy, CURLOPT_CAPATH, NULL);
    }
    store = read_store(self, "ssl.keystore.location", &is_pem, error);
    password = web_secret(self, "ssl.keystore.password", error);
    if (store.data) {
        curl_easy_setopt(self->easy, CURLOPT_SSLCERT_BLOB, &store);
        curl_easy_setopt(self->easy, CURLOPT_SSLCERTTYPE, is_pem ? "PEM" : "P12");
        /* Without one, OpenSSL would ask the terminal. */
        curl_easy_setopt(self->easy, CURLOPT_KEYPASSWD, password ? password : "");
    }
    return !error_is_set(error);
}

static size_t receive(char *data, UNUSED size_t one, size_t size, void *context)
{
    struct bytes *answer = context;
    bytes_append(answer, data, size);
    return answer->size > ANSWER_LIMIT_BYTES ? CURL_WRITEFUNC_ERROR : size;
}

static void explain_failure(const struct web_client *client, CURLcode code, struct error *error)
{
    const char *prefix = client->prefix;
    const char *cause = *client->problem ? client->problem : curl_easy_strerror(code);
    if (code == CURLE_WRITE_ERROR)
        error_set(error, "the answer is over 16 MB");
    else if (code == CURLE_URL_MALFORMAT)
        error_set(error, "%s; check '%s%s'", cause, prefix, client->urls_key);
    else if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        error_set(error, "%s; check the host's name and '%sssl.truststore.location'", cause,
                  prefix);
    else if (code == CURLE_SSL_CERTPROBLEM)
        error_set(error, "%s; check '%sssl.keystore.location' and its password", cause, prefix);
    else
        error_set_transient(error, "%s%s", cause,
                            code == CURLE_SSL_CONNECT_ERROR ? "; does that port speak https?" : "");
}

bool web_open(struct web_client *client, struct error *error)
{
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || !(client->multi = curl_multi_init()) ||
        !(client->easy = curl_easy_init()))
        memory_exhausted();
    const char *headers[] = {arena_printf(&client->arena, "Content-Type: %s", client->media_type),
                             "Accept: application/json, */*", "Expect:"};
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        client->headers = curl_slist_append(client->headers, headers[i]);
    CURL *easy = client->easy;
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, client->headers);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, &client->answer);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, client->problem);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L); /* a name in it may be ".." */
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, REQUEST_MS);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_MS);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "weir");
    return read_urls(client, error) && set_tls(client, error);
}

void web_close(struct web_client *client)
{
    curl_easy_cleanup(client->easy);
    curl_multi_cleanup(client->multi);
    curl_slist_free_all(client->headers);
    curl_global_cleanup();
    bytes_free(&client->answer);
    arena_free(&client->arena);
}

static CURLcode transfer(struct web_client *client)
{
    int running = curl_multi_add_handle(client->multi, client->easy) == CURLM_OK;
    while (running && !client->is_cancelled(client->context) &&
           curl_multi_perform(client->multi, &running) == CURLM_OK) {
        if (running)
            curl_multi_poll(client->multi, NULL, 0, POLL_MS, NULL);
    }
    const CURLMsg *done = curl_multi_info_read(client->multi, &running);
    CURLcode code = done ? done->data.result : CURLE_ABORTED_BY_CALLBACK;
    curl_multi_remove_handle(client->multi, client->easy);
    return code;
}

bool web_request(struct web_client *client, const char *path, struct slice body,
                 struct arena *arena, const json_t **answer, struct error *error)
{
    client->answer.size = 0;
    client->problem[0] = '\0';
    client->status = 0;
    curl_easy_setopt(client->easy, CURLOPT_URL,
                     arena_printf(arena, "%s%s", client->urls[client->current], path));
    curl_easy_setopt(client->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.size);
    curl_easy_setopt(client->easy, CURLOPT_POSTFIELDS, body.data);
    if (!body.data)
        curl_easy_setopt(client->easy, CURLOPT_HTTPGET, 1L);
    CURLcode code = transfer(client);
    if (code != CURLE_OK) {
        explain_failure(client, code, error);
        return false;
    }
    curl_easy_getinfo(client->easy, CURLINFO_RESPONSE_CODE, &client->status);
    *answer = json_keep(arena, json_loads(bytes_text(&client->answer), JSON_ALLOW_NUL, NULL));
    return true;
}

const char *web_shown_url(const struct web_client *client, struct arena *arena)
{
    return secret_strip_url(arena, client->urls[client->current]);
}
