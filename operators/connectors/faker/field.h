/* From a field's expression to values of its type. Planning proves that every text that the
 * expression can give is such a value, so making one never fails. */
#pragma once

#include "operators/connectors/datagen/generator.h"

value_planner faker_plan_field;
