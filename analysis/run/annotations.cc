#include "analysis/run/annotations.h"

#include "absl/strings/str_split.h"
#include "analysis/words.h"
#include "recording/format/api_format.h"

namespace whoholds::analysis {
namespace {

constexpr size_t kMostNames = 4;

}  // namespace

Annotations ReadAnnotations(const recording::Recording& image, Annotations inherited) {
  Annotations all = std::move(inherited);
  for (const auto& [record, tail] : image.All<recording::StackScopesRecord>()) {
    Annotation& annotation = all[record.stack] = {};
    annotation.scopes = absl::StrSplit(std::string(tail), '\0');
    for (std::string& name : annotation.scopes) {
      if (!name.starts_with(recording::kIntendedMark)) continue;
      annotation.copies_are_intended = true;
      name.erase(0, 1);
    }
  }
  for (const auto& [record, tail] : image.All<recording::BlockNameRecord>()) {
    Annotation& annotation = all[record.stack];
    AddOnce(record.is_owner != 0 ? annotation.owners : annotation.labels, std::string(tail),
            kMostNames);
  }
  for (const recording::CopySiteRecord& site : image.copy_sites) {
    const auto block = all.find(site.destination_stack);
    if (block == all.end() || site.copy_stack == site.destination_stack) continue;
    Annotation& copy = all[site.copy_stack];
    for (const std::string& label : block->second.labels) AddOnce(copy.labels, label, kMostNames);
    for (const std::string& owner : block->second.owners) AddOnce(copy.owners, owner, kMostNames);
  }
  return all;
}

std::string DeclaredPath(const std::string& owner, const std::string& label) {
  if (label.empty()) return owner;
  return absl::StrCat(owner, owner.empty() ? "'" : " -> '", label, "'");
}

}  // namespace whoholds::analysis
