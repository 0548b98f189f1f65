// The recordings of one run, joined: ids resolved across forks, and stacks turned into lines.
#pragma once

#include <compare>
#include <deque>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "analysis/heap/heap.h"
#include "analysis/model.h"
#include "analysis/run/annotations.h"
#include "analysis/run/symbolizer.h"
#include "recording/reader.h"

namespace whoholds::analysis {

using recording::Recording;

// The line to blame for a stack.
struct Line {
  std::string file;
  int line = 0;
  std::string function;
  bool user = false;
  bool importing = false;  // It is a library that made the call, while this line imported it.

  // A comprehension is a function of its own on the same line.
  auto Key() const { return std::tuple(file, line, line == 0 ? function : ""); }
};

// A stack, and the recording that gives its id a meaning.
struct StackRef {
  const Recording* recording = nullptr;
  recording::StackId id{};

  friend auto operator<=>(const StackRef&, const StackRef&) = default;
};

class Graph {
 public:
  explicit Graph(std::span<const Recording> recordings);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  // All of them, and the ones that have a header, in the order in which they started.
  std::span<const Recording> all() const { return all_; }
  const std::vector<const Recording*>& images() const { return images_; }

  // From now on, `images` gives only these.
  void Narrow(std::vector<const Recording*> images) { images_ = std::move(images); }

  // The image that it was forked from, or null.
  const Recording* ParentOf(const Recording& image) const;

  const recording::File* FileOf(const Recording& image, recording::FileId id) const {
    return Find(image, &Recording::files, id);
  }

  // From now on, no site has the text of its line.
  void OmitSource() { with_source_ = false; }
  bool with_source() const { return with_source_; }

  // Oldest first.
  const std::deque<Heap>& HeapsOf(const Recording& image);

  // Cheap: it reads no library's symbols.
  const Line& LineOf(StackRef stack);
  // With the whole stack and the text of the line.
  Site SiteOf(StackRef stack, std::string role);
  // Innermost first.
  std::vector<Frame> PythonFramesOf(StackRef stack) const;
  // The text of a frame's line, or "".
  static std::string SourceOf(const Frame& frame);
  // The user's own Python files that any stack passes through.
  std::vector<std::string> UserSourcesOf(const Recording& image) const;
  // Adds a site, unless the list has that role and line already.
  void AddSite(std::vector<Site>& sites, StackRef stack, const std::string& role);
  std::vector<Frame> FramesOf(StackRef stack, bool with_libraries);
  const Annotation& AnnotationOf(StackRef stack) const;

 private:
  template <typename Id, typename Value>
  const Value* Find(const Recording& image, std::map<Id, Value> Recording::* table, Id id) const {
    for (const Recording* at = &image; at != nullptr; at = ParentOf(*at)) {
      if (const auto it = (at->*table).find(id); it != (at->*table).end()) return &it->second;
    }
    return nullptr;
  }

  std::vector<Frame> NativeFrames(const Recording& image, recording::NativeFrame frame,
                                  bool with_libraries);
  Frame PythonFrame(const Recording& image, recording::PythonFrame frame) const;

  std::span<const Recording> all_;
  std::vector<const Recording*> images_;
  std::map<const Recording*, const Recording*> parents_;
  std::map<StackRef, Line> lines_;
  std::map<const Recording*, std::deque<Heap>> heaps_;
  std::map<const Recording*, Annotations> annotations_;
  Symbolizer symbolizer_;
  bool with_source_ = true;
};

}  // namespace whoholds::analysis
