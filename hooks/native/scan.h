// The moments at which --native-holders scans for pointers. Without that option they do nothing.
#pragma once

#include "tracker/events.h"

namespace whoholds::hooks::native {

// Call inside RunExclusive, after each event.
bool WantsScan(tracker::Tracker& tracker);

// Call these outside it.
void ScanIfDue();
void BeforeFree();
void BeforeSleep();
// These three ignore the budget. The first is for the inside of a hook, and judges no garbage.
void ScanPaths();
bool ScanNow(bool whole_heap);  // False if the option is off.
void ScanAtExit();

}  // namespace whoholds::hooks::native
