#include "hooks/cuda/driver.h"

#include "platform/modules.h"

namespace whoholds::hooks::cuda {
namespace {

constexpr size_t kWorkWord = platform::Errand::kWords - 1;
constexpr size_t kContextWord = platform::Errand::kWords - 2;

constinit DriverFunction get_context{"cuCtxGetCurrent"};
constinit DriverFunction set_context{"cuCtxSetCurrent"};
constinit DriverFunction get_room{"cuMemGetInfo_v2"};
constinit std::atomic<bool> called_off{false};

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
    // A watch may begin before the driver is loaded.
    searched_ = address_ != nullptr || platform::FindNextExport("cuInit") != nullptr;
  }
  return address_;
}

uint64_t CurrentContext() {
  const OwnCalls own;
  uint64_t context = 0;
  get_context(&context);
  return context;
}

bool IsCalledOff() { return called_off; }

bool Ask(const Call& call, platform::Errand& errand) {
  if (!call.in_callback && (call.context == 0 || call.context == CurrentContext())) {
    const OwnCalls own;
    errand.work(errand);
    return true;
  }
  errand.words[kContextWord] = call.context;
  errand.words[kWorkWord] = reinterpret_cast<uint64_t>(std::exchange(errand.work, AskOnHelper));
  constexpr platform::Nanoseconds kLongestWait = 5 * platform::kSecond;
  if (platform::StartHelperThread() && platform::RunOnHelperThread(errand, kLongestWait))
    return true;
  called_off = true;
  // Once this has had its turn, the question that was under way is over.
  platform::Errand nothing{[](platform::Errand&) {}};
  if (platform::RunOnHelperThread(nothing, kLongestWait)) called_off = false;
  NoteGap("cuda details", "the driver did not answer a question in time");
  return false;
}

recording::Room AskForRoom(const Call& call) {
  platform::Errand errand{[](platform::Errand& e) { get_room(e.words.data(), &e.words[1]); }};
  return Ask(call, errand) ? recording::Room{errand.words[0], errand.words[1]} : recording::Room{};
}

}  // namespace whoholds::hooks::cuda
