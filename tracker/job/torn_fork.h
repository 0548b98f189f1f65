// The recording that a forked child leaves if it inherited a half-changed tracker, and so cannot be
// watched. It is made ahead, since that child cannot allocate.
#pragma once

#include <string>

#include "tracker/context.h"

namespace whoholds::tracker {

class TornFork {
 public:
  void Prepare(Context& context, const std::string& host);
  // It changes nothing of the tracker's, and needs no lock.
  void Write();

 private:
  std::string prefix_;
  std::string bytes_;
};

}  // namespace whoholds::tracker
