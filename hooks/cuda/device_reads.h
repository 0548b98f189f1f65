// Reads device bytes for --verify-device: on a helper thread, with a stream and a buffer of its
// own.
#pragma once

#include "tracker/device/devices.h"

namespace whoholds::hooks::cuda {

// Not inside RunExclusive.
void StartReading();
// For good: the driver is about to shut down.
void StopReading();

// Null unless reading has started and may go on.
tracker::Devices::Read Reader();

}  // namespace whoholds::hooks::cuda
