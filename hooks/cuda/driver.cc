#include "hooks/cuda/driver.h"

#include "platform/modules.h"

namespace whoholds::hooks::cuda {
namespace {

constexpr size_t kWorkWord = platform::Errand::kWords - 1;
constexpr size_t kContextWord = platform::Errand::kWords - 2;

constinit DriverFunction set_context{"cuCtxSetCurrent"};

void AskOnHelper(platform::Errand& errand) {
  const OwnCalls own;
  set_context(errand.words[kContextWord]);
  reinterpret_cast<decltype(errand.work)>(errand.words[kWorkWord])(errand);
  set_context(uint64_t{0});
}

}  // namespace

void* DriverFunction::Address() {
  if (!searched_) {
    address_ = platform::FindNextExport(symbol_);
    searched_ = true;
  }
  return address_;
}

bool Ask(const Call& call, platform::Errand& errand) {
  if (!call.in_callback) {
    const OwnCalls own;
    errand.work(errand);
    return true;
  }
  errand.words[kContextWord] = call.context;
  errand.words[kWorkWord] = reinterpret_cast<uint64_t>(std::exchange(errand.work, AskOnHelper));
  if (platform::StartHelperThread() && platform::RunOnHelperThread(errand, 5 * platform::kSecond)) {
    return true;
  }
  NoteGap("cuda details", "the driver did not answer a question in time");
  return false;
}

}  // namespace whoholds::hooks::cuda
