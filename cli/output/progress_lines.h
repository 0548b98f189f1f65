// Says on standard error how far a long analysis has come, for as long as it lives.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

namespace whoholds::cli {

class ProgressLines {
 public:
  explicit ProgressLines(bool quiet);
  ProgressLines(const ProgressLines&) = delete;
  ProgressLines& operator=(const ProgressLines&) = delete;
  ~ProgressLines();

 private:
  void Print();

  std::mutex mutex_;
  std::condition_variable wake_;
  bool done_ = false;
  std::thread thread_;
};

}  // namespace whoholds::cli
