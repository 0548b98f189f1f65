// RAII over the C API, for C++17 and later. Nothing here throws but for lack of memory.
#ifndef WHOHOLDS_WHOHOLDS_HPP_
#define WHOHOLDS_WHOHOLDS_HPP_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "whoholds/whoholds.h"

namespace whoholds {
// Another version of this header can then live in the same program.
inline namespace v1 {

using Options = std::vector<std::string>;

class Answer {
 public:
  Answer() = default;
  // Takes `answer` over.
  Answer(whoholds_status status, whoholds_answer* answer) : status_(status), answer_(answer) {}

  whoholds_status status() const { return status_; }
  bool ok() const { return status_ == WHOHOLDS_OK; }
  uint64_t count() const { return answer_ ? answer_->count : 0; }
  uint64_t bytes() const { return answer_ ? answer_->bytes : 0; }
  const char* text() const { return answer_ ? answer_->text : whoholds_status_text(status_); }
  const char* json() const { return answer_ ? answer_->json : ""; }

 private:
  struct Free {
    void operator()(whoholds_answer* answer) const { whoholds_answer_free(answer); }
  };

  whoholds_status status_ = WHOHOLDS_OK;
  std::unique_ptr<whoholds_answer, Free> answer_;
};

namespace internal {

template <typename Function, typename... Arguments>
Answer Ask(Function function, Arguments... arguments) {
  whoholds_answer* answer = nullptr;
  const whoholds_status status = function(arguments..., &answer);
  return {status, answer};
}

template <typename Function>
Answer AskWith(Function function, const Options& options) {
  std::vector<const char*> list;
  list.reserve(options.size() + 1);
  for (const std::string& option : options) list.push_back(option.c_str());
  list.push_back(nullptr);
  return Ask(function, list.data());
}

}  // namespace internal

// Watches for as long as it lives. In a process that is watched already, it changes nothing.
class Watch {
 public:
  explicit Watch(const Options& options = {})
      : start_(internal::AskWith(whoholds_start, options)) {}
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() {
    if (start_.ok()) whoholds_stop();
  }

  // Whether the process is watched, by this object or by somebody else.
  bool ok() const { return start_.ok() || start_.status() == WHOHOLDS_ALREADY_WATCHING; }
  const char* error() const { return ok() ? "" : start_.text(); }

 private:
  Answer start_;
};

class Scope {
 public:
  explicit Scope(const char* name, uint32_t flags = 0)
      : open_(whoholds_scope_begin(name, flags, &scope_) == WHOHOLDS_OK) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() { End(); }

  void End() {
    if (open_) whoholds_scope_end(&scope_);
    open_ = false;
  }

  // The status is WHOHOLDS_OUTLIVED if more than `allowed` bytes from the scope are still there.
  Answer ExpectFreed(uint64_t allowed = 0) const {
    return internal::Ask(whoholds_expect_freed, &scope_, allowed);
  }

 private:
  whoholds_scope scope_;
  bool open_;
};

// Whatever its scope leaves behind is a finding. Declare it before the variables that it judges.
class FreedScope {
 public:
  explicit FreedScope(const char* name, uint32_t flags = 0)
      : open_(whoholds_scope_begin(name, flags, &scope_) == WHOHOLDS_OK) {}
  FreedScope(const FreedScope&) = delete;
  FreedScope& operator=(const FreedScope&) = delete;
  ~FreedScope() {
    if (!open_) return;
    whoholds_scope_end(&scope_);
    whoholds_expect_freed(&scope_, 0, nullptr);
  }

 private:
  whoholds_scope scope_;
  bool open_;
};

// What this thread copies or allocates in its scope is no second copy.
class IntendedCopies : private Scope {
 public:
  explicit IntendedCopies(const char* name = "intended copies")
      : Scope(name, WHOHOLDS_SCOPE_INTENDED_COPIES) {}
};

inline Answer Report(const Options& options = {}) {
  return internal::AskWith(whoholds_report, options);
}

inline Answer Who(const void* address) { return internal::Ask(whoholds_who, address); }

// Empty if there is no memory at the address.
inline std::optional<whoholds_place> Where(const void* address, size_t size = 0) {
  std::optional<whoholds_place> place(std::in_place);
  place->size = sizeof(whoholds_place);
  if (whoholds_where(address, size, &*place) != WHOHOLDS_OK) place.reset();
  return place;
}

}  // namespace v1
}  // namespace whoholds

#endif  // WHOHOLDS_WHOHOLDS_HPP_
