// Declares every handler that the table of entry points names.
#pragma once

#include "hooks/cuda/abi.h"
#include "hooks/cuda/call.h"

namespace whoholds::hooks::cuda::handlers {

#define WHOHOLDS_ROW(name, id, since, parameters, handler) void handler(Call& call);
#define WHOHOLDS_TWIN(name, id, suffix, twin, since, parameters, handler) void handler(Call& call);
WHOHOLDS_CUDA_ENTRY_POINTS(WHOHOLDS_ROW, WHOHOLDS_TWIN)
#undef WHOHOLDS_ROW
#undef WHOHOLDS_TWIN

}  // namespace whoholds::hooks::cuda::handlers
