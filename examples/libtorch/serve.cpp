// A LibTorch program with three faults, which it reports itself.
//
//   serve            a second copy, a shared_ptr cycle, and a tensor that outlives its request
//   serve --fixed    none
//   serve --tagged   with every tensor on a tagged mimalloc heap

#include <ATen/core/Tensor.h>
#include <ATen/ops/randn.h>
#include <c10/core/CPUAllocator.h>

#include <cstdio>
#include <memory>
#include <set>
#include <string>
#include <vector>
#include <whoholds/torch_allocator.hpp>
#include <whoholds/whoholds.hpp>

bool fixed = false;
std::vector<at::Tensor> recent_scores;

struct Session;
struct Stream {
  std::shared_ptr<Session> session;
  std::weak_ptr<Session> weak_session;
};
struct Session {
  at::Tensor state;
  std::shared_ptr<Stream> stream;
};

void RunSession() {
  const auto session = std::make_shared<Session>();
  session->state = at::randn({1024, 3072});  // cycle
  session->stream = std::make_shared<Stream>();
  if (fixed) {
    session->stream->weak_session = session;
  } else {
    session->stream->session = session;
  }
}

void Answer(const at::Tensor& weight) {
  const whoholds::FreedScope request("request");
  const at::Tensor scores = at::randn({1024, 2048}).matmul(weight);  // retained
  recent_scores.push_back(fixed ? scores.mean() : scores);
}

int main(int argc, char** argv) {
  const std::set<std::string> flags(argv + 1, argv + argc);
  fixed = flags.contains("--fixed");
  static whoholds::TorchAllocator allocator("tensors");
  if (flags.contains("--tagged")) c10::SetCPUAllocator(&allocator, /*priority=*/1);

  const whoholds::Watch watch({"output=serve-memory", "native-holders"});
  if (!watch.ok()) {
    std::fprintf(stderr, "%s\n", watch.error());
    return 2;
  }

  whoholds_phase("load");
  const at::Tensor checkpoint = at::randn({2048, 2048});
  whoholds_label(checkpoint.data_ptr(), "checkpoint");
  const at::Tensor weight = fixed ? checkpoint : checkpoint.clone();  // second_copy

  whoholds_phase("serve");
  RunSession();
  Answer(weight);

  const whoholds::Answer report = whoholds::Report();
  std::fputs(report.text(), stdout);
  return report.ok() && report.count() == 0 ? 0 : 1;
}
