#include "preload/runtimes.h"

#include "hooks/python/frames.h"
#include "hooks/python/interpreter.h"
#include "hooks/python/safe_points.h"
#include "hooks/torch/self_check.h"

namespace whoholds::preload {
namespace {

void NoticeModule(tracker::Tracker& tracker, const platform::Module& module) {
  hooks::python::NoticeModule(tracker, module);
  hooks::torch::NoticeModule(tracker, module);
}

}  // namespace

tracker::Runtimes AllRuntimes() {
  return {&hooks::python::Frames(), NoticeModule, hooks::python::WantsCall,
          hooks::python::RequestCall};
}

}  // namespace whoholds::preload
