#pragma once

#include "build/int8/survey.h"

namespace boxkiln::int8 {

/// The network's candidates, with scales from a survey and a guess at their harm. Those whose data was never
/// seen, or was all 0, are left out.
std::vector<Candidate> measured_scales(const Network& network, const Survey& survey);

}  // namespace boxkiln::int8
