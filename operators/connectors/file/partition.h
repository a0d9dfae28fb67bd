/* Partition folders, named as Hive and Flink name them: `column=value`, with %XX for the characters
 * that a path cannot hold. */
#pragma once

#include "dataplane/arena.h"
#include "dataplane/bytes.h"

void partition_escape(struct bytes *out, struct slice text);
/* The column that a folder is named after. Empty if there is none. */
struct slice partition_column(struct arena *arena, struct slice folder);
/* The value in the last folder of `path` that is named after the column. False if none is. */
bool partition_find(struct arena *arena, const char *path, const char *column, struct slice *value);
/* A folder's timestamp as CAST reads it. Flink writes "2024-03-01T10:00" for a whole minute. */
struct slice partition_timestamp(struct arena *arena, struct slice value);
