#include "cli/device_monitor.h"

namespace whoholds::cli {

class DeviceMonitor::Poller {};

DeviceMonitor::DeviceMonitor(const recording::Options& /*options*/, pid_t /*program*/) {}
DeviceMonitor::~DeviceMonitor() = default;
void DeviceMonitor::Finish() { poller_.reset(); }

}  // namespace whoholds::cli
