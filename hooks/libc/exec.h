// Follows the programs that this one starts, whatever environment it gives them.
#pragma once

#include <string>

namespace whoholds::hooks {

// `handoff` is the value of recording::kHandoffVariable. Call inside RunExclusive.
void FollowExec(const std::string& library, const std::string& handoff, const std::string& folder);
void StopFollowingExec();

}  // namespace whoholds::hooks
