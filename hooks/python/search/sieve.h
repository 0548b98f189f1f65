// Shows quickly that a part of the heap leads to no block, as is true of nearly all of a library's.
//
// The search goes depth first, and so waits for memory at each object. This goes breadth first, and
// fetches many side by side. It learns nothing about a part that does lead to a block.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "hooks/python/object_marks.h"
#include "hooks/python/objects.h"
#include "tracker/effort/task.h"

namespace whoholds::hooks::python {

class Sieve {
 public:
  // `barren` is the mark of an object that leads to no block. One with another mark may.
  Sieve(Objects& objects, ObjectMarks& marks, uint8_t barren)
      : objects_(objects), marks_(marks), barren_(barren) {}

  // If all that the holder refers to is barren, it marks all that this reaches. Otherwise, or if
  // that is too much to tell, it leaves the marks as they were. Either way it adds to `work`.
  bool MarkIfBarren(const Object* holder, tracker::Work& work);

 private:
  bool Mark(uint64_t address);
  void Meet(const Object* object);
  void MeetReferents(const Object* holder);
  void MeetHidden(const std::vector<Reference>& references);
  void PickHolders(std::span<const Object* const> met);

  Objects& objects_;
  ObjectMarks& marks_;
  uint8_t barren_;

  // What it has marked so far. The Python objects have not all been looked at yet.
  std::unique_ptr<const Object*[]> met_;  // NOLINT(modernize-avoid-c-arrays): it is left unwritten.
  size_t count_ = 0;
  std::vector<Ref> natives_;
  std::vector<const Object*> holders_;  // Those of `met_` that may lead to a block.
  std::vector<Reference> hidden_;
  uint64_t items_ = 0;
  bool has_failed_ = false;
};

}  // namespace whoholds::hooks::python
