// Follows the programs that this one starts, whatever environment it gives them.
#pragma once

#include <string>
#include <string_view>

namespace whoholds::hooks {

// `handoff` is the value of recording::kHandoffVariable. Call inside RunExclusive.
void FollowExec(const std::string& library, const std::string& handoff, const std::string& folder);
// Overwrites the hand-off's entry of the same name, which must be as long.
void UpdateHandoff(std::string_view entry);
void StopFollowingExec();

}  // namespace whoholds::hooks
