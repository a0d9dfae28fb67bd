/* Turns a scan's filter into one over the bounds of many rows, so that a format can skip them all.
 */
#pragma once

#include "operators/connectors/connector.h"

/* A format_request's `range_filter`, or NULL. `paths` has the scan's path for each of the
 * request's.
 */
const struct expr *range_filter_of(struct arena *arena, const struct scan_spec *scan,
                                   struct column_list paths, const struct zone *zone);
