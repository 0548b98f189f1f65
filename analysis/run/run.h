// The recordings of one run, joined: ids resolved across forks, and stacks turned into lines.
#pragma once

#include <compare>
#include <deque>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "analysis/heap/heap.h"
#include "analysis/model.h"
#include "analysis/run/annotations.h"
#include "analysis/run/sources.h"
#include "analysis/run/symbolizer.h"
#include "analysis/run/user_code.h"
#include "recording/reader.h"

namespace whoholds::analysis {

using recording::MachineTime;
using recording::ProgramTime;
using recording::Recording;
using Lifespan = recording::Period<MachineTime>;

// Equal for the same line.
using LineKey = std::tuple<std::string, int, std::string>;

// The line to blame for a stack.
struct Line {
  std::string file;
  int line = 0;
  std::string function;
  bool user = false;
  bool importing = false;  // It is a library that made the call, while this line imported it.
  std::string module{};    // Empty for Python.

  // A comprehension is a function of its own on the same line.
  LineKey Key() const { return {file, line, line == 0 ? function : ""}; }
};

// A stack, and the recording that gives its id a meaning.
struct StackRef {
  const Recording* recording = nullptr;
  recording::StackId id{};

  friend auto operator<=>(const StackRef&, const StackRef&) = default;
};

class Run {
 public:
  // Whoever analyses a run again and again can keep the symbols.
  explicit Run(std::span<const Recording> recordings,
               std::shared_ptr<Symbolizer> symbolizer = std::make_shared<Symbolizer>());
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run();

  // All of them, and the ones that have a header, in the order in which they started.
  std::span<const Recording> all() const { return all_; }
  const std::vector<const Recording*>& images() const { return images_; }

  // The image that it was forked from, or null.
  const Recording* ParentOf(const Recording& image) const;

  const recording::File* FileOf(const Recording& image, recording::FileId id) const {
    return Find(image, &Recording::files, id);
  }

  // From now on, no site has the text of its line.
  void OmitSource() { with_source_ = false; }
  bool with_source() const { return with_source_; }
  Sources& sources() { return sources_; }
  // Call it before anything is asked. `list` is that of --my-code, and may be empty.
  void ChooseUserCode(std::string_view list);
  // The entries of that list that none of the recorded code is in.
  std::vector<std::string> UnmatchedUserCode() const;
  const UserCode& user_code() const { return user_code_; }

  // The process that asked for this analysis. It still runs, so its recording rightly has no end.
  void SetAsker(const Recording& image) { asker_ = &image; }
  // From now on the evidence alone decides a level, and no finding is minor.
  void CountMinorFindings() { counts_minor_findings_ = true; }
  bool counts_minor_findings() const { return counts_minor_findings_; }
  bool HasAsker() const { return asker_ != nullptr; }
  bool IsAsker(const Recording& image) const { return &image == asker_; }

  // Oldest first.
  const std::deque<Heap>& HeapsOf(const Recording& image);
  // The first snapshot of the whole heap in that time, or null.
  const Heap* WholeHeapBetween(const Recording& image, ProgramTime begin, ProgramTime end);

  // Cheap: it reads no library's symbols.
  const Line& LineOf(StackRef stack);
  // The text of that line, if it may be shown.
  std::string SourceOf(StackRef stack);
  // With the whole stack and the text of the line. Without libraries' symbols it is cheap too.
  Site SiteOf(StackRef stack, SiteRole role = SiteRole::kNone, bool with_libraries = true);
  // A line that no stack need pass through.
  Site SiteAt(const Recording& image, const std::string& file, int line,
              const std::string& function, SiteRole role);
  bool IsUsersFunction(const Recording& image, std::string_view name) const;
  // The paths of its native frames, innermost first.
  std::vector<std::string_view> LibrariesOf(StackRef stack) const;
  const FrameRefs& PythonFramesOf(StackRef stack) const;
  // The innermost function below the user's line that is in a package other than a framework.
  LibraryCall LibraryCallOf(StackRef stack) const;
  const Frame& PythonFrame(const Recording& image, recording::PythonFrame frame) const;
  // The user's own Python files that any stack passes through.
  std::vector<SourceFile> UserSourcesOf(const Recording& image) const;
  // Adds a site, unless the list has that role and line already.
  void AddSite(std::vector<Site>& sites, StackRef stack, SiteRole role);
  FrameRefs FramesOf(StackRef stack, bool with_libraries);
  const Annotation& AnnotationOf(StackRef stack) const;

 private:
  template <typename Id, typename Value>
  const Value* Find(const Recording& image, std::map<Id, Value> Recording::* table, Id id) const {
    for (const Recording* at = &image; at != nullptr; at = ParentOf(*at)) {
      if (const auto it = (at->*table).find(id); it != (at->*table).end()) return &it->second;
    }
    return nullptr;
  }

  // Of the code that its stacks pass through.
  const Ownership& OwnershipOf(const Recording& image);
  const std::vector<Frame>& NativeFrames(const Recording& image, recording::NativeFrame frame,
                                         bool with_libraries);

  std::span<const Recording> all_;
  std::vector<const Recording*> images_;
  std::map<const Recording*, const Recording*> parents_;
  std::map<StackRef, Line> lines_;
  // Thousands of stacks pass through the same few frames, so each frame is worked out once.
  mutable absl::node_hash_map<std::tuple<const Recording*, recording::CodeId, uint32_t>, Frame>
      python_frames_;  // By line.
  absl::node_hash_map<std::tuple<const Recording*, recording::ModuleId, uint32_t, bool>,
                      std::vector<Frame>>
      native_frames_;  // By address, and with or without libraries' symbols.
  mutable absl::node_hash_map<std::pair<const Recording*, recording::StackId>, FrameRefs>
      python_stacks_;
  std::map<const Recording*, std::deque<Heap>> heaps_;
  std::map<const Recording*, Annotations> annotations_;
  std::map<const Recording*, Ownership> ownerships_;
  UserCode user_code_;
  std::shared_ptr<Symbolizer> symbolizer_;
  Sources sources_{*this};
  const Recording* asker_ = nullptr;
  bool counts_minor_findings_ = false;
  bool with_source_ = true;
};

}  // namespace whoholds::analysis
