/* The few functions of common runtimes that the rules for call stacks know by name. */
#ifndef PTSCOPE_ANALYSIS_CORE_ROLES_H
#define PTSCOPE_ANALYSIS_CORE_ROLES_H

#include "analysis/core/function.h"

enum function_role role_of_name(const char *name);

#endif
