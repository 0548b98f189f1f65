#include "cli/top/linux/viewer.h"

#include <sys/resource.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "absl/strings/str_cat.h"
#include "cli/system.h"

namespace whoholds::cli {
namespace {

using report::LiveView;
using Key = Terminal::Key;

// Analysis may take seconds, so it has a thread of its own, which gives way to the program.
class Reader {
 public:
  Reader(Feed& feed, LiveView first)
      : feed_(feed),
        view_(std::make_shared<LiveView>(std::move(first))),
        thread_(StartThreadWithoutSignals([this] { Loop(); })) {}
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() {
    Tell(has_quit_);
    thread_.join();
  }

  std::shared_ptr<const LiveView> view() {
    const std::scoped_lock lock(mutex_);
    return view_;
  }
  void TakeSnapshots() {
    Publish(*view(), "Taking a snapshot...");
    Tell(wants_snapshot_);
  }

 private:
  void Tell(bool& flag) {
    const std::scoped_lock lock(mutex_);
    flag = true;
    wake_.notify_one();
  }

  void Publish(LiveView view, std::string notice) {
    if (!notice.empty()) view.notice = std::move(notice);
    const std::scoped_lock lock(mutex_);
    view_ = std::make_shared<LiveView>(std::move(view));
  }

  void Loop() {
    constexpr absl::Duration kBetweenGlances = absl::Seconds(1);
    constexpr int kLowestPriority = 19;
    setpriority(PRIO_PROCESS, 0, kLowestPriority);  // On Linux, that is of this thread alone.
    for (;;) {
      const bool is_look_due = feed_.IsLookDueWithin(kBetweenGlances);
      if (is_look_due) feed_.Prompt();
      std::unique_lock lock(mutex_);
      wake_.wait_for(lock, absl::ToChronoSeconds(kBetweenGlances),
                     [&] { return has_quit_ || wants_snapshot_; });
      if (has_quit_) return;
      const bool takes_snapshots = std::exchange(wants_snapshot_, false);
      lock.unlock();
      if (is_look_due || takes_snapshots)
        notice_ = Look(takes_snapshots ? feed_.TakeSnapshots() : "");
      Publish(feed_.Glance(), notice_);
    }
  }

  // Returns what to tell the reader.
  std::string Look(const std::string& notice) try {
    const absl::Status status = feed_.Look().status();
    return status.ok() ? notice : std::string(status.message());
  } catch (const std::exception& error) {
    return absl::StrCat("cannot analyse the recordings: ", error.what());
  }

  Feed& feed_;
  std::string notice_;  // Of the last look.
  std::mutex mutex_;
  std::condition_variable wake_;
  std::shared_ptr<const LiveView> view_;
  bool has_quit_ = false;
  bool wants_snapshot_ = false;
  std::thread thread_;
};

// What the reader has chosen. Its details stay as they were when it was opened.
class Position {
 public:
  void Follow(Key key, const std::shared_ptr<const LiveView>& view) {
    size_t& moved = opened_ ? scroll_ : choice_;
    if (key == Key::kUp) moved = SaturatingSub(moved, 1);
    if (key == Key::kDown) ++moved;
    if (!opened_) choice_ = std::min<size_t>(choice_, SaturatingSub(view->choices(), 1));
    if (key != Key::kOpen && key != Key::kBack) return;
    opened_ = key == Key::kOpen && !opened_ && view->choices() > 0 ? view : nullptr;
    scroll_ = 0;
  }

  std::vector<report::ScreenLine> LayOut(const LiveView& view, report::Screen screen) {
    constexpr report::Screen kLeast = report::kSmallestScreen;
    if (screen.width < kLeast.width || screen.height < kLeast.height)
      return {
          {"Too small:"}, {absl::StrCat("needs ", kLeast.width, "x", kLeast.height)}, {"q quits"}};
    if (!opened_) return report::LayOutOverview(view, screen, choice_);
    std::vector<report::ScreenLine> lines = report::LayOutDetails(*opened_, screen, choice_);
    scroll_ = std::min<size_t>(scroll_, SaturatingSub(lines.size() + 1, screen.height));
    lines.erase(lines.begin(), lines.begin() + static_cast<ptrdiff_t>(scroll_));
    lines.resize(screen.height - 1);
    lines.push_back({"Up/Down scroll  Enter back  q quit", report::ScreenLine::Look::kHeading});
    return lines;
  }

 private:
  size_t choice_ = 0;
  size_t scroll_ = 0;
  std::shared_ptr<const LiveView> opened_;
};

}  // namespace

void View(Feed& feed, LiveView first, std::unique_ptr<Terminal> terminal,
          const sigset_t& interruptions) {
  Reader reader(feed, std::move(first));
  Position position;
  const timespec no_wait{};
  for (Key key = Key::kNone;
       key != Key::kQuit && sigtimedwait(&interruptions, nullptr, &no_wait) < 0;
       key = terminal->ReadKey()) {
    if (key == Key::kSnapshot) reader.TakeSnapshots();
    const std::shared_ptr<const LiveView> view = reader.view();
    position.Follow(key, view);
    terminal->Show(position.LayOut(*view, terminal->screen()));
  }
  terminal.reset();  // The reader may need a moment to end.
}

}  // namespace whoholds::cli
