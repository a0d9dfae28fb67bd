/* Lines from a terminal, with editing, history and completion. */
#pragma once

#include "controlplane/sql/session.h"

enum prompt_result { PROMPT_LINE, PROMPT_INTERRUPTED, PROMPT_END };

struct prompt;

struct prompt *prompt_open(struct sql_session *session);
void prompt_close(struct prompt *prompt);
/* Appends a line, with its end. */
enum prompt_result prompt_read(struct prompt *prompt, const char *label, struct bytes *text);
/* Adds a statement to the history. It stays off the disk if it may hold a secret. */
void prompt_remember(struct prompt *prompt, struct slice statement);
