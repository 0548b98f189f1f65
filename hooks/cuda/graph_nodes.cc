#include "hooks/cuda/graph_nodes.h"

#include <cstring>

#include "hooks/cuda/driver.h"
#include "hooks/cuda/transfer.h"
#include "hooks/plain_calls.h"
#include "platform/mix.h"

namespace whoholds::hooks::cuda {
namespace {

using platform::Mix;
using tracker::GraphEffects;
using tracker::GraphLog;

constexpr size_t kMostParameters = 128;
constexpr size_t kMostParameterBytes = 32 * kKiB;
constexpr int kMostNesting = 8;

constinit DriverFunction get_nodes{"cuGraphGetNodes"};
constinit DriverFunction get_type{"cuGraphNodeGetType"};
constinit DriverFunction get_any{"cuGraphNodeGetParams"};
constinit DriverFunction get_kernel{"cuGraphKernelNodeGetParams_v2"};
constinit DriverFunction get_function_parameter{"cuFuncGetParamInfo"};
constinit DriverFunction get_kernel_parameter{"cuKernelGetParamInfo"};
constinit DriverFunction get_copy{"cuGraphMemcpyNodeGetParams"};
constinit DriverFunction get_fill{"cuGraphMemsetNodeGetParams"};
constinit DriverFunction get_child{"cuGraphChildGraphNodeGetGraph"};
constinit DriverFunction get_allocation{"cuGraphMemAllocNodeGetParams"};
constinit DriverFunction get_freed{"cuGraphMemFreeNodeGetParams"};

class Describer {
 public:
  // `always_runs` is false inside a conditional node.
  Describer(uint64_t executable, bool always_runs)
      : executable_(executable), always_runs_(always_runs) {}

  void Graph(uint64_t graph, int nesting) const {
    if (nesting > kMostNesting) return NoteUnread();
    size_t count = 0;
    if (get_nodes(graph, nullptr, &count) != 0 || count == 0) return;
    auto* nodes = static_cast<uint64_t*>(PlainCalloc(count, sizeof(uint64_t)));
    if (nodes != nullptr && get_nodes(graph, nodes, &count) == 0) {
      for (const uint64_t node : std::span(nodes, count)) Node(node, nesting);
    }
    PlainFree(nodes);
  }

 private:
  void Tell(absl::FunctionRef<void(GraphLog&, GraphEffects&, Devices&)> event) const {
    tracker::Observe([&](Tracker& t) {
      GraphLog& graphs = t.devices().graphs();
      if (GraphEffects* effects = graphs.EffectsOf(executable_))
        event(graphs, *effects, t.devices());
    });
  }

  static void NoteUnread() {
    NoteGap("cuda graph nodes",
            "a graph has nodes that could not be read, so what they refer to or copy is unknown");
  }

  static bool MovesNothing(abi::NodeType type) {
    return type == abi::kHostNode || type == abi::kFlagNode ||
           (type >= abi::kEmptyNode && type <= abi::kLastWaitNode);
  }

  void Node(uint64_t node, int nesting) const {
    abi::NodeType type{};
    if (IsCalledOff() || get_type(node, &type) != 0 || MovesNothing(type)) return;
    if (abi::KernelNode kernel{}; type == abi::kKernelNode && get_kernel(node, &kernel) == 0) {
      Kernel(kernel);
    } else if (abi::Copy3d copy{}; type == abi::kCopyNode && get_copy(node, &copy) == 0) {
      Write([&](Devices& devices) { return ToTransfer(copy, devices); });
    } else if (abi::FillNode fill{}; type == abi::kFillNode && get_fill(node, &fill) == 0) {
      Write([&](Devices&) {
        return Transfer{{fill.to, fill.pitch}, {}, fill.width * fill.element_size, fill.height};
      });
    } else if (uint64_t child = 0; type == abi::kChildNode && get_child(node, &child) == 0) {
      Graph(child, nesting + 1);
    } else if (abi::AllocationNode block{};
               type == abi::kAllocationNode && get_allocation(node, &block) == 0) {
      Tell([&](GraphLog& graphs, GraphEffects& effects, Devices&) {
        effects.allocations.push_back(Range::Of(block.address, block.size));
        graphs.OnNode(executable_, Mix(type, block.size));
      });
    } else if (uint64_t freed = 0; type == abi::kFreeNode && get_freed(node, &freed) == 0) {
      Tell([&](GraphLog&, GraphEffects& effects, Devices&) { effects.frees.push_back(freed); });
    } else if (abi::AnyNode any{}; type == abi::kConditionalNode && get_any(node, &any) == 0 &&
                                   any.conditional.bodies != nullptr) {
      for (const uint64_t body : std::span(any.conditional.bodies, any.conditional.count))
        Describer(executable_, false).Graph(body, nesting + 1);
    } else if (type == abi::kBatchCopyNode && get_any(node, &any) == 0) {
      Batch(any.batch);
    } else {
      NoteUnread();
    }
  }

  void Batch(const abi::BatchCopyNode& batch) const {
    for (size_t i = 0; i < batch.count && !IsCalledOff(); ++i) {
      const Transfer copy{{batch.to[i]}, {batch.from[i]}, batch.sizes[i]};
      if (copy.width > 0) Write([&](Devices&) { return copy; });
    }
  }

  void Write(absl::FunctionRef<Transfer(Devices&)> describe) const {
    Tell([&](GraphLog& graphs, GraphEffects& effects, Devices& devices) {
      const Transfer copy = describe(devices);
      graphs.OnNode(executable_, Mix(abi::kCopyNode, copy.Bytes()));
      for (const uint64_t address : {copy.to.address, copy.from.address}) {
        graphs.OnReference(executable_, address, always_runs_);
      }
      if (!tracker::IsLarge(copy.Bytes())) return;
      const uint64_t span = copy.SpanOf(copy.to);
      const bool is_linear = span == copy.Bytes() && copy.SpanOf(copy.from) == span;
      effects.copies.push_back(
          {Range::Of(copy.to.address, span), is_linear && always_runs_ ? copy.from.address : 0});
    });
  }

  void Kernel(const abi::KernelNode& kernel) const {
    std::array<std::string_view, kMostParameters> parameters;
    size_t count = 0;
    for (size_t offset = 0, size = 0;
         kernel.parameters != nullptr && count < kMostParameters && !IsCalledOff(); ++count) {
      const int error = kernel.function != 0
                            ? get_function_parameter(kernel.function, count, &offset, &size)
                            : get_kernel_parameter(kernel.kernel, count, &offset, &size);
      if (error != 0) break;
      parameters[count] = {kernel.parameters[count], size};
    }
    if (IsCalledOff()) return;
    if (const uint64_t* extra = kernel.extra; count == 0 && extra != nullptr &&
                                              extra[0] == abi::KernelNode::kBuffer &&
                                              extra[2] == abi::KernelNode::kBufferSize) {
      parameters[count++] = {reinterpret_cast<const char*>(extra[1]),
                             *reinterpret_cast<const size_t*>(extra[3])};
    }
    uint64_t shape = kernel.function ^ kernel.kernel;
    for (const uint32_t extent : kernel.grid_and_block) shape = Mix(shape, extent);
    Tell([&](GraphLog& graphs, GraphEffects&, Devices&) {
      for (const std::string_view parameter : std::span(parameters).first(count)) {
        uint64_t word = 0;
        // A lone int is most likely a size. Structures may hold padding, which is anything.
        if (parameter.size() == 4) {
          parameter.copy(reinterpret_cast<char*>(&word), 4);
          shape = Mix(shape, word);
        }
        for (size_t at = 0; at + 8 <= std::min(parameter.size(), kMostParameterBytes); at += 8) {
          std::memcpy(&word, &parameter[at], 8);
          graphs.OnReference(executable_, word, always_runs_ && parameter.size() == 8);
          if (parameter.size() == 8 && word <= UINT32_MAX) shape = Mix(shape, word);
        }
      }
      graphs.OnNode(executable_, shape);
    });
  }

  uint64_t executable_;
  bool always_runs_;
};

}  // namespace

void DescribeNodes(uint64_t executable, uint64_t graph) {
  Describer(executable, true).Graph(graph, 0);
}

}  // namespace whoholds::hooks::cuda
