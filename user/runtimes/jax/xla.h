/* How XLA's operators are named, which its probes and its rules must agree on. */
#pragma once

#include "base/util.h"

#define XLA_NAMESPACE "xla::"
/* These are named by what runs them, which is all that a pool's stacks show. */
#define XLA_DOT "dot"
#define XLA_CONVOLUTION "convolution"
#define XLA_YNN_FUSION "ynn_fusion"

/* Operations differ by a suffix, so "add_fusion.3" is a node of "xla::add_fusion". The caller frees
 * it. */
static inline char *xla_operator_name(const char *operation)
{
	return string_printf(XLA_NAMESPACE "%.*s", (int)strcspn(operation, "."), operation);
}
