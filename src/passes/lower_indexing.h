#pragma once

#include "passes/rewriter.h"

namespace boxkiln::passes {

/// CumSum, GatherND and scatters at constant indices become operators that every device has.
bool lower_indexing(Rewriter& rewriter, const Node& node);

}  // namespace boxkiln::passes
