/* How `weir savepoint` and its kin reach a running job: one line of JSON each way, over a Unix
 * socket named after the job's process. The name is abstract, so a crash leaves no file behind.
 * Each end talks only to its own user, or to root.
 *
 * A request is {"command": NAME, ...}. A reply has "error" if the command failed.
 */
#pragma once

#include <jansson.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "controlplane/job/job.h"

#define CONTROL_SOCKET_PREFIX "weir-control/"
#define CONTROL_MESSAGE_LIMIT_BYTES (16 * 1024)

/* Starts to listen, as an observer of the job. A failure is only a warning. */
void control_serve(struct job *job);

/* Sends a request, which it frees, to the job that `selector` names, and waits for the reply.
 * The selector is a checkpoint folder, a script, a job's name or id, or a process id. NULL means
 * the only job, or else the only one that was started in this folder. */
json_t *control_call(const char *selector, json_t *request, struct error *error);
/* The same in two parts, for several requests: the name of the job's socket, to be freed, and one
 * reply. The request stays the caller's. */
char *control_find(const char *selector, struct error *error);
json_t *control_ask(const char *socket, const json_t *request, struct error *error);
/* The replies to "describe" of all the jobs that this user may control. */
json_t *control_list(void);

/* Returns the address's length. */
socklen_t control_address(struct sockaddr_un *address, const char *name);
/* A JSON string of any bytes: those that are not UTF-8 become '?'. */
json_t *json_text(const char *text);
