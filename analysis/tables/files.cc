#include "analysis/tables/files.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "analysis/policy.h"
#include "analysis/run/paths.h"
#include "analysis/run/user_code.h"
#include "analysis/words.h"
#include "recording/installed_paths.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis {
namespace {

Access AccessOf(const FileUse& use) {
  const uint64_t incidental = policy::kIncidentalOfFile.Of(use.used);
  if (use.mapped > incidental)
    return use.copied > incidental ? Access::kViewedAndCopied : Access::kViewed;
  const bool is_copied = use.copied >= policy::kCopiedOfFile.Of(use.used) && use.copied > 0;
  return is_copied ? Access::kCopied : Access::kStreamed;
}

std::vector<std::string> NotesOn(const FileUse& use, const recording::File& file,
                                 uint64_t small_reads, uint64_t min_size) {
  std::vector<std::string> notes;
  if (file.compressed) {
    notes.emplace_back("compressed: copies made through decompression were not counted");
  }
  const auto small =
      std::ranges::count_if(file.tensors, [&](const auto& t) { return t.range.size() < min_size; });
  if (small > 0) {
    notes.push_back(absl::StrCat("copies below --min-size were not counted: ", small, " of its ",
                                 Counted(file.tensors.size(), "tensor"),
                                 small == 1 ? " is" : " are", " that small"));
  }
  if (small_reads > policy::kIncidentalOfFile.Of(use.used)) {
    notes.push_back(absl::StrCat("about ", small_reads * 100 / std::max(use.used, small_reads),
                                 "% was read in pieces below --min-size; their copies, and those "
                                 "made through decompression, were not counted"));
  } else if (use.access == Access::kStreamed && !file.compressed) {
    notes.emplace_back(
        "it passed through a buffer; copies from there below --min-size, or through decompression "
        "or parsing, were not counted");
  }
  return notes;
}

}  // namespace

bool IsNoise(const recording::File& file) {
  const std::string& path = file.path;
  return file.format.empty() && (recording::IsInstalledPython(path) || IsInWindowsFolder(path) ||
                                 known::StartsWithOneOf(path, known::kSystemLibraryFolders) ||
                                 known::StartsWithOneOf(path, known::kSystemDataFolders));
}

std::string FriendlyPath(const std::string& path) {
  namespace fs = std::filesystem;
  const fs::path blob = PathOf(path);
  if (blob.parent_path().filename() != "blobs") return path;
  std::error_code error;
  for (fs::recursive_directory_iterator it(blob.parent_path().parent_path() / "snapshots", error),
       end;
       !error && it != end; it.increment(error)) {
    std::error_code ignored;
    if (fs::equivalent(it->path(), blob, ignored)) return it->path().generic_string();
  }
  return path;
}

// Where several processes used a file, the row is that of the one it cost most.
std::vector<FileUse> ListFiles(const Run& run) {
  std::map<std::string, std::pair<uint64_t, FileUse>> rows;
  for (const Recording* image : run.images()) {
    for (const recording::FileUseRecord& record : image->file_uses) {
      const recording::File* file = run.FileOf(*image, record.file);
      if (file == nullptr || IsNoise(*file)) continue;
      FileUse use{.path = FriendlyPath(file->path),
                  .format = file->format,
                  .size = file->size,
                  .used = std::min(file->size, record.used + record.small_reads),
                  .mapped = std::min(file->size, record.most_mapped),
                  .copied = record.most_copied};
      if (use.used == 0) continue;
      use.peak_ratio = static_cast<double>(record.most_together) / static_cast<double>(use.used);
      use.access = AccessOf(use);
      use.notes = NotesOn(use, *file, record.small_reads, image->header.min_size);
      auto& [cost, row] = rows[use.path];
      if (record.most_together >= cost) std::tie(cost, row) = std::pair(record.most_together, use);
    }
  }
  std::vector<FileUse> files;
  files.reserve(rows.size());
  for (const auto& [path, row] : rows) files.push_back(row.second);
  std::ranges::stable_sort(files, std::greater(),
                           [](const FileUse& use) { return use.mapped + use.copied; });
  return files;
}

}  // namespace whoholds::analysis
