#include "analysis/run/run.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "analysis/progress.h"
#include "analysis/run/paths.h"
#include "analysis/run/user_code.h"
#include "recording/installed_paths.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis {

namespace {

std::string FullPathOf(const Recording& image, const std::string& file) {
  if (file.empty() || recording::IsAbsolutePath(file) || file[0] == '<') return file;
  return (PathOf(image.directory) / PathOf(file)).lexically_normal().generic_string();
}

}  // namespace

Run::Run(std::span<const Recording> recordings, std::shared_ptr<Symbolizer> symbolizer)
    : all_(recordings), symbolizer_(std::move(symbolizer)) {
  progress.snapshots = progress.snapshots_done = progress.stacks_done = 0;
  progress.stage = Progress::Stage::kAnalysing;
  for (const Recording& recording : recordings) {
    progress.snapshots += recording.snapshots.size();
    if (recording.header.pid != 0) images_.push_back(&recording);
  }
  std::ranges::stable_sort(images_, {},
                           [](const Recording* image) { return image->header.started; });
  // Only an earlier one can be a parent, so even damaged names make no loop.
  std::map<std::filesystem::path, const Recording*> earlier;
  for (const Recording* image : images_) {
    const auto parent = earlier.find(image->path.parent_path() / PathOf(image->forked_from));
    if (!image->forked_from.empty() && parent != earlier.end()) parents_[image] = parent->second;
    earlier[image->path] = image;
    annotations_[image] = ReadAnnotations(*image, annotations_[ParentOf(*image)]);
  }
}

Run::~Run() { progress.stage = Progress::Stage::kDone; }

const Recording* Run::ParentOf(const Recording& image) const {
  const auto it = parents_.find(&image);
  return it != parents_.end() ? it->second : nullptr;
}

const Annotation& Run::AnnotationOf(StackRef stack) const {
  static const Annotation kNone;
  const auto image = annotations_.find(stack.recording);
  if (image == annotations_.end()) return kNone;
  const auto found = image->second.find(stack.id);
  return found != image->second.end() ? found->second : kNone;
}

void Run::ChooseUserCode(std::string_view list) {
  std::set<std::string> scripts;
  for (const Recording* image : images_) {
    for (const std::string& word : image->command) {
      if (word.ends_with(".py"))
        scripts.insert(
            (PathOf(image->directory) / PathOf(word)).lexically_normal().generic_string());
    }
  }
  user_code_.Choose(list, images_.empty() ? "" : images_.front()->directory, std::move(scripts));
}

std::vector<std::string> Run::UnmatchedUserCode() const {
  if (!user_code_.HasChoice()) return {};
  std::set<std::string> files;
  for (const Recording* image : images_) {
    for (const auto& [id, code] : image->codes)
      files.insert(PythonFrame(*image, {.code = id}).file);
  }
  return user_code_.Unmatched(files);
}

const Ownership& Run::OwnershipOf(const Recording& image) {
  const auto [entry, is_new] = ownerships_.try_emplace(&image);
  Ownership& ownership = entry->second;
  std::set<std::string> of_user;
  std::set<std::string> of_library;
  for (const Recording* at = &image; is_new && at != nullptr; at = ParentOf(*at)) {
    for (const auto& [id, code] : at->codes) {
      const std::string package = user_code_.PackageOf(code.file);
      ownership.packages.insert(package);
      const bool is_users = PythonFrame(*at, {.code = id}).user;
      (is_users ? of_user : of_library).insert(code.name);
      if (is_users != recording::IsInstalledPython(code.file)) continue;
      (is_users ? ownership.users_functions : ownership.library_functions).insert(code.name);
      if (!is_users) ownership.library_modules.insert(package);
    }
    for (const auto& [id, module] : at->modules)
      ownership.packages.insert(user_code_.PackageOf(module.path));
  }
  ownership.packages.erase("");
  // A root has only its function's name, which both may use.
  for (const std::string& name : of_user) ownership.library_functions.erase(name);
  for (const std::string& name : of_library) ownership.users_functions.erase(name);
  return ownership;
}

LibraryCall Run::LibraryCallOf(StackRef stack) const {
  for (const Frame& frame : PythonFramesOf(stack)) {
    if (frame.user) break;
    if (!frame.package.empty() && !known::IsOneOf(frame.package, known::kFrameworks))
      return {frame.package, frame.function};
  }
  return {};
}

const std::deque<Heap>& Run::HeapsOf(const Recording& image) {
  std::deque<Heap>& heaps = heaps_[&image];
  for (; heaps.size() < image.snapshots.size(); ++progress.snapshots_done)
    heaps.emplace_back(image.snapshots[heaps.size()], &OwnershipOf(image));
  return heaps;
}

const Heap* Run::WholeHeapBetween(const Recording& image, ProgramTime begin, ProgramTime end) {
  for (const Heap& heap : HeapsOf(image)) {
    const recording::SnapshotRecord& record = heap.record();
    if (record.moment != Moment::kCollection && record.whole_heap != 0 && begin <= record.time &&
        record.time <= end)
      return &heap;
  }
  return nullptr;
}

const Line& Run::LineOf(StackRef stack) {
  const auto [entry, is_new] = lines_.try_emplace(stack);
  if (!is_new) return entry->second;
  const FrameRefs frames = FramesOf(stack, false);
  if (const Frame* frame = FrameToBlame(frames)) {
    entry->second = {frame->file.empty() ? frame->module : frame->file, frame->line,
                     frame->function, frame->user || frame->python};
    entry->second.module = frame->module;
    for (const Frame& inner : frames) {
      if (&inner == frame) break;
      entry->second.importing |= inner.file.starts_with(known::kImportMachinery);
    }
  }
  return entry->second;
}

std::vector<std::string_view> Run::LibrariesOf(StackRef stack) const {
  std::vector<std::string_view> paths;
  const recording::Stack* raw = Find(*stack.recording, &Recording::stacks, stack.id);
  if (raw == nullptr) return paths;
  for (const recording::NativeFrame frame : raw->native) {
    if (const auto* module = Find(*stack.recording, &Recording::modules, frame.module))
      paths.emplace_back(module->path);
  }
  return paths;
}

std::string Run::SourceOf(StackRef stack) {
  const Line& line = LineOf(stack);
  return with_source_ ? sources_.Quote({stack.recording, line.file, line.module}, line.line) : "";
}

Site Run::SiteOf(StackRef stack, SiteRole role, bool with_libraries) {
  const Line& line = LineOf(stack);
  const Annotation& annotation = AnnotationOf(stack);
  const FrameRefs frames = FramesOf(stack, with_libraries);
  return {.role = role,
          .file = line.file,
          .line = line.line,
          .function = line.function,
          .source = SourceOf(stack),
          .stack = std::vector<Frame>(frames.begin(), frames.end()),
          .scopes = annotation.scopes,
          .labels = annotation.labels,
          .owners = annotation.owners};
}

Site Run::SiteAt(const Recording& image, const std::string& file, int line,
                 const std::string& function, SiteRole role) {
  const std::string path = FullPathOf(image, file);
  return {.role = role,
          .file = path,
          .line = line,
          .function = function,
          .source = with_source_ ? sources_.Quote({&image, path, ""}, line) : ""};
}

bool Run::IsUsersFunction(const Recording& image, std::string_view name) const {
  for (const Recording* at = &image; at != nullptr; at = ParentOf(*at)) {
    for (const auto& [id, code] : at->codes) {
      if (code.name == name && PythonFrame(*at, {.code = id}).user) return true;
    }
  }
  return false;
}

void Run::AddSite(std::vector<Site>& sites, StackRef stack, SiteRole role) {
  const Line& line = LineOf(stack);
  if (std::ranges::none_of(sites, [&](const Site& site) {
        return site.role == role && site.file == line.file && site.line == line.line;
      })) {
    sites.push_back(SiteOf(stack, role));
  }
}

const FrameRefs& Run::PythonFramesOf(StackRef stack) const {
  const auto [entry, is_new] = python_stacks_.try_emplace({stack.recording, stack.id});
  FrameRefs& frames = entry->second;
  if (!is_new) return frames;
  if (const recording::Stack* raw = Find(*stack.recording, &Recording::stacks, stack.id)) {
    frames.reserve(raw->python.size());
    for (const recording::PythonFrame each : raw->python)
      frames.emplace_back(PythonFrame(*stack.recording, each));
  }
  return frames;
}

std::vector<SourceFile> Run::UserSourcesOf(const Recording& image) const {
  std::set<std::string> files;
  for (const Recording* at = &image; at != nullptr; at = ParentOf(*at)) {
    for (const auto& [id, code] : at->codes) {
      const Frame& frame = PythonFrame(*at, {.code = id});
      if (frame.user) files.insert(frame.file);
    }
  }
  std::vector<SourceFile> sources;
  sources.reserve(files.size());
  for (const std::string& file : files) sources.push_back({&image, file, ""});
  return sources;
}

// Each native call of the evaluation loop gives way to the Python frames that it was running.
FrameRefs Run::FramesOf(StackRef stack, bool with_libraries) {
  const Recording& image = *stack.recording;
  const recording::Stack* raw = Find(image, &Recording::stacks, stack.id);
  if (raw == nullptr) return {};
  ++progress.stacks_done;
  const FrameRefs& python = PythonFramesOf(stack);
  FrameRefs frames;
  frames.reserve(raw->native.size() + python.size());
  size_t next = 0;
  for (const recording::NativeFrame native : raw->native) {
    const std::vector<Frame>& resolved = NativeFrames(image, native, with_libraries);
    if (next == python.size() || !resolved.back().function.starts_with(known::kEvaluationLoop)) {
      for (const Frame& frame : resolved) frames.emplace_back(frame);
      continue;
    }
    for (bool ended = false; !ended && next < python.size(); ++next) {
      frames.push_back(python[next]);
      ended = raw->python[next].entry != 0;
    }
  }
  for (; next < python.size(); ++next) frames.push_back(python[next]);
  return frames;
}

const std::vector<Frame>& Run::NativeFrames(const Recording& image, recording::NativeFrame frame,
                                            bool with_libraries) {
  std::vector<Frame>& frames =
      native_frames_[{&image, frame.module, frame.address, with_libraries}];
  if (!frames.empty()) return frames;
  const recording::Module* module = Find(image, &Recording::modules, frame.module);
  if (module == nullptr) {
    frames.push_back({.function = "(generated code)"});
  } else if (known::IsInterpreter(module->path)) {
    frames = symbolizer_->Resolve(*module, frame.address, /*with_lines=*/false);
  } else if (with_libraries || !IsLibraryModule(module->path)) {
    frames = symbolizer_->Resolve(*module, frame.address, /*with_lines=*/true);
  } else {
    frames.push_back({.module = module->path});
  }
  for (Frame& each : frames) each.user = user_code_.Has(each);
  return frames;
}

const Frame& Run::PythonFrame(const Recording& image, recording::PythonFrame frame) const {
  const auto [entry, is_new] =
      python_frames_.try_emplace({&image, frame.code, uint32_t{frame.line}});
  Frame& resolved = entry->second;
  if (!is_new) return resolved;
  if (const recording::Code* code = Find(image, &Recording::codes, frame.code)) {
    resolved = {.function = code->name,
                .file = FullPathOf(image, code->file),
                .line = static_cast<int>(frame.line),
                .python = true,
                .owner = code->owner,
                .package = user_code_.PackageOf(code->file)};
  } else {
    resolved = {.function = "(unknown)", .python = true};
  }
  resolved.user = user_code_.Has(resolved);
  return resolved;
}

}  // namespace whoholds::analysis
