// Stream captures, and the life of an executable graph.

#include "hooks/cuda/driver.h"
#include "hooks/cuda/graph_nodes.h"
#include "hooks/cuda/handlers.h"

namespace whoholds::hooks::cuda {
namespace {

using tracker::GraphLog;

void TellGraphs(Call& call, absl::FunctionRef<void(GraphLog&, Devices&)> event) {
  Tell(call, [&](Tracker&, Devices& devices) {
    event(devices.graphs(), devices);
    open_captures = devices.graphs().open_captures();
  });
}

// Now, because torch destroys the template as soon as it has an executable.
void Describe(Call& call, uint64_t executable) {
  if (!tracker::IsWatching()) return;
  platform::Errand errand{[](platform::Errand& e) { DescribeNodes(e.words[0], e.words[1]); },
                          {executable, call['g']}};
  Ask(call, errand);
  TellGraphs(call, [&](GraphLog& graphs, Devices&) { graphs.OnDescribed(executable); });
}

// An event with the flag "external" becomes a node, and joins no streams.
bool JoinsStreams(const Call& call) {
  return open_captures > 0 && call.Succeeded() && call['l'] == 0;
}

}  // namespace

// Noted before the call, so that no read of device bytes can fall inside the capture.
void handlers::BeginCapture(Call& call) {
  if (!call.returned) Locate(call);
  TellGraphs(call, [&](GraphLog& graphs, Devices& devices) {
    if (!call.returned) {
      call.memo = graphs.OnCaptureBegins(call.Stream(), call.device, devices.CaptureStack());
    } else if (call.result != 0 && call.memo != 0) {
      graphs.OnCaptureEnded(call.Stream(), 0);
    }
  });
}

void handlers::EndCapture(Call& call) {
  // Any other failure ends the capture too.
  if (!call.returned || call.result == abi::kCaptureUnmatched ||
      call.result == abi::kCaptureWrongThread) {
    return;
  }
  const uint64_t graph = call.result == 0 && call['r'] != 0 ? call.At<uint64_t>('r') : 0;
  TellGraphs(call,
             [&](GraphLog& graphs, Devices&) { graphs.OnCaptureEnded(call.Stream(), graph); });
}

void handlers::RecordEvent(Call& call) {
  if (!JoinsStreams(call)) return;
  TellGraphs(call,
             [&](GraphLog& graphs, Devices&) { graphs.OnEventRecorded(call['e'], call.Stream()); });
}

void handlers::AwaitEvent(Call& call) {
  if (!JoinsStreams(call)) return;
  TellGraphs(call,
             [&](GraphLog& graphs, Devices&) { graphs.OnEventAwaited(call['e'], call.Stream()); });
}

void handlers::CloneGraph(Call& call) {
  if (!call.Succeeded()) return;
  TellGraphs(call, [&](GraphLog& graphs, Devices&) {
    graphs.OnCloned(call.At<uint64_t>('r'), call['g']);
  });
}

// These two come before the call: afterwards another thread may have been given the handle.
void handlers::DestroyGraph(Call& call) {
  TellGraphs(call, [&](GraphLog& graphs, Devices&) {
    if (!call.returned) graphs.OnTemplateDestroyed(call['g']);
  });
}

void handlers::DestroyExecutable(Call& call) {
  TellGraphs(call, [&](GraphLog& graphs, Devices&) {
    if (!call.returned) graphs.OnDestroyed(call['x']);
  });
}

void handlers::Instantiate(Call& call) {
  if (!call.Succeeded()) return;
  Locate(call);
  const uint64_t executable = call.At<uint64_t>('r');
  TellGraphs(call, [&](GraphLog& graphs, Devices& devices) {
    graphs.OnInstantiated(executable, call['g'], call.device,
                          [&] { return devices.CaptureStack(); });
  });
  Describe(call, executable);
}

void handlers::UpdateExecutable(Call& call) {
  if (!call.Succeeded()) return;
  Locate(call);
  TellGraphs(call, [&](GraphLog& graphs, Devices&) { graphs.OnUpdated(call['x'], call['g']); });
  Describe(call, call['x']);
}

void handlers::EditExecutable(Call& call) {
  if (!call.Succeeded()) return;
  TellGraphs(call, [&](GraphLog& graphs, Devices&) { graphs.OnEdited(call['x']); });
}

void handlers::Launch(Call& call) {
  if (!call.Succeeded()) return;
  Locate(call);
  Tell(call, [&](Tracker&, Devices& devices) {
    if (!IsCaptured(call, devices)) devices.OnGraphLaunched(call['x'], call.device);
  });
}

}  // namespace whoholds::hooks::cuda
