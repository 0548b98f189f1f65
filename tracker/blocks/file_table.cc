#include "tracker/blocks/file_table.h"

#include "platform/exclusive.h"
#include "platform/memory.h"
#include "tracker/blocks/checkpoint_header.h"

namespace whoholds::tracker {
namespace {

using platform::Residency;

// A data set of a million small files must not fill the recording.
constexpr uint64_t kReportedFrom = 16;  // Times the minimum size of a block.
constexpr uint64_t kAlwaysReportedFrom = 64 * kMiB;
constexpr uint32_t kMostReported = 4096;
constexpr uint64_t kScanStep = 256 * kMiB;

std::string EncodeTensors(const std::vector<CheckpointHeader::Tensor>& tensors) {
  std::string tail;
  for (const auto& [range, label] : tensors) {
    const recording::TensorEntry entry{range.begin, range.end, label.size()};
    tail.append(recording::BytesOf(&entry, 1)).append(label);
    tail.resize(RoundUp(tail.size(), 8));
  }
  return tail;
}

// A file that is mapped, read whole and dropped again and again has little news.
bool IsMappedAgain(const File& file) {
  return file.whole_drops >= 2 && file.used.Bytes() >= file.size - (file.size / 16);
}

}  // namespace

File* FileTable::Find(int descriptor) {
  const auto identity = platform::IdentifyFile(descriptor);
  if (!identity) return nullptr;
  if (files_.size() >= forget_at_) ForgetIdleFiles();
  std::unique_ptr<File>& file = files_[*identity];
  if (!file) {
    file = std::make_unique<File>();
    file->size = identity->size;
    const uint64_t usual = std::min(kReportedFrom * context_.options.min_size, kMiB);
    if (file->size >= (last_id_ < kMostReported ? usual : kAlwaysReportedFrom)) {
      Describe(*file, descriptor);
    }
  }
  return file.get();
}

void FileTable::Describe(File& file, int descriptor) {
  const Task task(context_);
  const std::string path = platform::PathOf(descriptor);
  const CheckpointHeader header =
      ReadCheckpointHeader(path, file.size, [&](uint64_t offset, std::span<char> out) {
        return platform::ReadAt(descriptor, offset, out);
      });
  file.id = recording::FileId{++last_id_};
  file.path = path;
  context_.writer.Append(
      recording::FileRecord{.id = file.id, .compressed = header.compressed, .size = file.size},
      path + '\0' + header.format);
  if (last_id_ == kMostReported) {
    context_.writer.Append(
        recording::NoteRecord{},
        std::string("files") + '\0' + "after 4096 files, only those of 64 MiB or more were listed");
  }
  if (header.tensors.empty()) return;
  context_.writer.Append(recording::TensorNamesRecord{.file = file.id},
                         EncodeTensors(header.tensors));
  for (const auto& tensor : header.tensors) {
    if (tensor.range.size() >= context_.options.min_size) file.tensors.push_back(tensor.range);
  }
}

void FileTable::AddMapping(Block& mapping) {
  mapping.file->mappings.push_back(&mapping);
  ++mappings_;
  Publish(*mapping.file);
}

void FileTable::RemoveMapping(Block& mapping) {
  File& file = *mapping.file;
  mappings_ -= std::erase(file.mappings, &mapping);
  if (!file.mappings.empty()) return;
  file.resident = {};
  file.written = file.mapped_twice = 0;
}

void FileTable::Touched(Block& mapping, Range offsets) {
  const Range part = offsets.Rebase(0, mapping.file_offset);
  mapping.file->resident.Add(part);
  mapping.file->used.Add(part);
}

void FileTable::BeforeDrop(Block& mapping, Range offsets) {
  File& file = *mapping.file;
  // Most of a mapping must be scanned as it goes, or the file's use would never be known.
  const bool is_known = IsMappedAgain(file) && offsets == mapping.Whole();
  if (!is_known && offsets.size() >= mapping.size / 2) {
    Scan(file);
  } else if (!TryToScan(file)) {
    const Task task(context_);
    if (!is_known) ScanPart(mapping, offsets);
    Publish(file);
  }
  if (offsets == mapping.Whole()) ++file.whole_drops;
  // Another mapping may hold the same pages; the next scan will find them.
  file.resident.Remove(offsets.Rebase(0, mapping.file_offset).Clip({0, file.size}));
}

void FileTable::ReadInSmallPieces(File& file, uint64_t bytes) {
  Publish(file);
  if (file.use != nullptr) file.use->small_reads += bytes;
}

void FileTable::AddCopy(File& file, const Block& block, uint64_t bytes) {
  if (block.IsOnDevice()) file.uploaded += bytes;
  file.copied += bytes;
  copied_ += bytes;
  file.grew_since_scan = true;
  Publish(file);
}

void FileTable::RemoveCopy(File& file, const Block& block, uint64_t bytes) {
  if (file.grew_since_scan && !file.mappings.empty()) TryToScan(file);
  if (block.IsOnDevice()) file.uploaded -= bytes;
  file.copied -= bytes;
  copied_ -= bytes;
}

uint64_t FileTable::MappedResidentBytes() const {
  uint64_t bytes = 0;
  for (const auto& [identity, file] : files_) bytes += file->resident.Bytes() + file->mapped_twice;
  return bytes;
}

uint64_t FileTable::ScanAll() {
  uint64_t twice = 0;
  for (const auto& [identity, file] : files_) {
    if (!file->mappings.empty()) Scan(*file);
    twice += file->mapped_twice;
  }
  return twice;
}

bool FileTable::TryToScan(File& file) {
  const Job job = IsMappedAgain(file) ? Job::kRepeatedFilePages : Job::kFilePages;
  if (!context_.governor.Allows(job, {}, file.size)) return false;
  Scan(file, job);
  return true;
}

void FileTable::Scan(File& file, std::optional<Job> job) {
  const Task task(context_, job);
  file.resident = {};
  file.written = file.mapped_twice = 0;
  file.grew_since_scan = false;
  platform::ShareOwnDescriptors([&] {
    for (Block* mapping : file.mappings) {
      mapping->resident = {};
      if (mapping->moving) continue;
      for (const Range piece : mapping->links().pieces) ScanPart(*mapping, piece);
      file.written += mapping->resident.written;
    }
  });
  Publish(file);
}

void FileTable::ScanPart(Block& mapping, Range offsets) {
  File& file = *mapping.file;
  // Databases map far more than their file holds, and may extend it later.
  offsets = offsets.Clip({0, SaturatingSub((2 * file.size) + kGiB, mapping.file_offset)});
  for (uint64_t at = offsets.begin; at < offsets.end; at += kScanStep) {
    const Residency pages = context_.reader.ResidencyOf(
        mapping.AddressesOf(offsets.Clip(Range::Of(at, kScanStep))), Residency::Probe::kMapped);
    mapping.resident.written += pages.PrivateBytes();
    pages.ForEachFileRun([&](Range run) {
      const uint64_t before = file.resident.Bytes();
      Touched(mapping, run.Rebase(mapping.address, 0));
      const uint64_t added = file.resident.Bytes() - before;
      mapping.resident.own += added;
      file.mapped_twice += run.size() - added;
    });
  }
}

void FileTable::Publish(File& file) {
  if (file.id == recording::FileId{}) return;
  if (file.use == nullptr)
    file.use = context_.writer.Append(recording::FileUseRecord{.file = file.id});
  recording::FileUseRecord& use = *file.use;
  const uint64_t copied = file.copied - file.uploaded + file.written;
  // A page that was written through a private mapping was used, though it is the file's no more.
  use.used = std::max({use.used, file.used.Bytes(), file.resident.Bytes() + file.written});
  use.most_mapped = std::max(use.most_mapped, file.resident.Bytes());
  use.most_copied = std::max(use.most_copied, copied);
  use.most_together = std::max(use.most_together, file.resident.Bytes() + copied);
}

void FileTable::ForgetIdleFiles() {
  absl::erase_if(files_, [](const auto& entry) {
    const File& file = *entry.second;
    return file.id == recording::FileId{} && file.mappings.empty() && file.copied == 0;
  });
  forget_at_ = std::max(forget_at_, 2 * files_.size());
}

void FileTable::Inherit() {
  for (const auto& [identity, file] : files_) file->use = nullptr;
}

}  // namespace whoholds::tracker
