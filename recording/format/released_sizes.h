// The size that each record had when it was first released. A record may grow at its end, and a
// recording with a shorter one is damaged.
#pragma once

#include <array>
#include <cstddef>
#include <type_traits>

#include "recording/format/account_format.h"
#include "recording/format/api_format.h"
#include "recording/format/commit_format.h"
#include "recording/format/device_format.h"
#include "recording/format/effort_format.h"
#include "recording/format/history_format.h"
#include "recording/format/holder_format.h"
#include "recording/format/native_format.h"
#include "recording/format/privacy_format.h"
#include "recording/format/tree_format.h"
#include "recording/remote.h"

namespace whoholds::recording {

struct ReleasedSize {
  RecordType type;
  size_t size;
};

template <typename Record, size_t kSize>
constexpr ReleasedSize Released() {
  static_assert(sizeof(Record) >= kSize, "a released record cannot lose fields");
  static_assert(std::has_unique_object_representations_v<Record>,
                "padding would carry stale bytes, which may be the program's, into the file");
  return {Record::kType, kSize};
}

inline constexpr size_t kReleasedHeaderSize = 240;

inline constexpr std::array kReleasedSizes = {
    Released<AllocationSiteRecord, 96>(),
    Released<BlockNameRecord, 8>(),
    Released<ArenaRecord, 296>(),
    Released<BlockRecord, 56>(),
    Released<CodeRecord, 8>(),
    Released<CollectedRecord, 64>(),
    Released<CollectionsRecord, 3088>(),
    Released<CommitFileRecord, 24>(),
    Released<CommitRecord, 6256>(),
    Released<CommitSiteRecord, 104>(),
    Released<CopyHistoryRecord, 1064>(),
    Released<CopySiteRecord, 248>(),
    Released<CountedGroupRecord, 136>(),
    Released<CourseRecord, 1536>(),
    Released<DeadVariableRecord, 20>(),
    Released<DeviceHighsRecord, 8216>(),
    Released<DeviceRecord, 4536>(),
    Released<DeviceSiteRecord, 80>(),
    Released<EffortRecord, 96>(),
    Released<FailureRecord, 48>(),
    Released<FileRecord, 16>(),
    Released<FileStampRecord, 32>(),
    Released<FileUseRecord, 48>(),
    Released<FingerprintRecord, 112>(),
    Released<ForkRecord, 8>(),
    Released<GraphSiteRecord, 168>(),
    Released<HighsRecord, 8208>(),
    Released<InheritedGroupRecord, 144>(),
    Released<KilledChildRecord, 48>(),
    Released<LagRecord, 2056>(),
    Released<MemberRecord, 160>(),
    Released<ModuleRecord, 24>(),
    Released<NativeGarbageRecord, 48>(),
    Released<NativeScanRecord, 16>(),
    Released<NoteRecord, 8>(),
    Released<ObjectTypesRecord, 32>(),
    Released<OvertakenRecord, 48>(),
    Released<PieceRecord, 48>(),
    Released<PrivacyRecord, 24>(),
    Released<ProcessRecord, 8>(),
    Released<RankRecord, 16>(),
    Released<SegmentSiteRecord, 288>(),
    Released<ShareCourseRecord, 200>(),
    Released<SnapshotRecord, 48>(),
    Released<SnapshotWishRecord, 8>(),
    Released<StackRecord, 8>(),
    Released<StackScopesRecord, 8>(),
    Released<SurvivorRecord, 56>(),
    Released<TensorNamesRecord, 8>(),
    Released<TimelineRecord, 12304>(),
    Released<TreeRecord, 80>(),
    Released<WitnessRecord, 32>(),
};

}  // namespace whoholds::recording
