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
      const bool is_users = user_code_.Has(PythonFrame(*at, {.code = id}));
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
  const std::vector<Frame> frames = FramesOf(stack, false);
  if (const Frame* frame = FrameToBlame(frames)) {
    entry->second = {frame->file.empty() ? frame->module : frame->file, frame->line,
                     frame->function, frame->user || frame->python};
    entry->second.module = frame->module;
    entry->second.importing = std::any_of(frames.data(), frame, [](const Frame& inner) {
      return inner.file.starts_with(known::kImportMachinery);
    });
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

Site Run::SiteOf(StackRef stack, SiteRole role, bool with_libraries) {
  const Line& line = LineOf(stack);
  const Annotation& annotation = AnnotationOf(stack);
  return {.role = role,
          .file = line.file,
          .line = line.line,
          .function = line.function,
          .source = with_source_
                        ? sources_.Quote({stack.recording, line.file, line.module}, line.line)
                        : "",
          .stack = FramesOf(stack, with_libraries),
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
      if (code.name == name && user_code_.Has(PythonFrame(*at, {.code = id}))) return true;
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

std::vector<Frame> Run::PythonFramesOf(StackRef stack) const {
  std::vector<Frame> frames;
  const recording::Stack* raw = Find(*stack.recording, &Recording::stacks, stack.id);
  if (raw == nullptr) return frames;
  for (const recording::PythonFrame each : raw->python) {
    Frame& frame = frames.emplace_back(PythonFrame(*stack.recording, each));
    frame.user = user_code_.Has(frame);
  }
  return frames;
}

std::vector<SourceFile> Run::UserSourcesOf(const Recording& image) const {
  std::set<std::string> files;
  for (const Recording* at = &image; at != nullptr; at = ParentOf(*at)) {
    for (const auto& [id, code] : at->codes) {
      const Frame frame = PythonFrame(*at, {.code = id});
      if (user_code_.Has(frame)) files.insert(frame.file);
    }
  }
  std::vector<SourceFile> sources;
  sources.reserve(files.size());
  for (const std::string& file : files) sources.push_back({&image, file, ""});
  return sources;
}

// Each native call of the evaluation loop gives way to the Python frames that it was running.
std::vector<Frame> Run::FramesOf(StackRef stack, bool with_libraries) {
  const Recording& image = *stack.recording;
  const recording::Stack* raw = Find(image, &Recording::stacks, stack.id);
  if (raw == nullptr) return {};
  ++progress.stacks_done;
  std::vector<Frame> frames;
  auto python = raw->python.begin();
  for (const recording::NativeFrame native : raw->native) {
    std::vector<Frame> resolved = NativeFrames(image, native, with_libraries);
    if (python == raw->python.end() ||
        !resolved.back().function.starts_with(known::kEvaluationLoop)) {
      std::ranges::move(resolved, std::back_inserter(frames));
      continue;
    }
    for (bool ended = false; !ended && python != raw->python.end(); ++python) {
      frames.push_back(PythonFrame(image, *python));
      ended = python->entry != 0;
    }
  }
  for (; python != raw->python.end(); ++python) frames.push_back(PythonFrame(image, *python));
  for (Frame& frame : frames) frame.user = user_code_.Has(frame);
  return frames;
}

std::vector<Frame> Run::NativeFrames(const Recording& image, recording::NativeFrame frame,
                                     bool with_libraries) {
  const recording::Module* module = Find(image, &Recording::modules, frame.module);
  if (module == nullptr) return {{.function = "(generated code)"}};
  const bool is_interpreter = known::IsInterpreter(module->path);
  if (!with_libraries && !is_interpreter && IsLibraryModule(module->path))
    return {{.module = module->path}};
  return symbolizer_->Resolve(*module, frame.address, !is_interpreter);
}

Frame Run::PythonFrame(const Recording& image, recording::PythonFrame frame) const {
  const recording::Code* code = Find(image, &Recording::codes, frame.code);
  if (code == nullptr) return {.function = "(unknown)", .python = true};
  return {.function = code->name,
          .file = FullPathOf(image, code->file),
          .line = static_cast<int>(frame.line),
          .python = true,
          .owner = code->owner,
          .package = user_code_.PackageOf(code->file)};
}

}  // namespace whoholds::analysis
