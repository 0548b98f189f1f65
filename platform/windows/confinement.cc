#include "platform/confinement.h"

namespace whoholds::platform {

// Windows has no filters of this kind.
bool VetFilters() { return true; }
bool IsFilterDue() { return false; }
bool MayBeConfined() { return false; }
void AskBeforeFirstCall(absl::FunctionRef<void()> work) { work(); }
bool HasGainedFilter() { return false; }

}  // namespace whoholds::platform
