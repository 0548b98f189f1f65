#include "platform/files.h"

#include <array>
#include <cerrno>
#include <cstring>

#include "platform/kernel_files.h"
#include "platform/memory.h"
#include "platform/process.h"
#include "platform/system_text.h"
#include "platform/windows/mapped_files.h"
#include "platform/windows/own_pages.h"
#include "platform/windows/paths.h"

namespace whoholds::platform {
namespace {

using nt::HandleOf;
using nt::Succeeded;

enum Disposition : ULONG { kOpen = 1, kCreate = 2, kOpenOrCreate = 3 };
enum Option : ULONG { kAnyKind = 0, kFolder = 1, kSynchronous = 0x20, kNoFolder = 0x40 };
enum FileQuestion : int { kTimes = 4, kSizes = 5, kIndex = 6, kPosition = 14 };
constexpr int kUnmapInChildren = 2;
constexpr size_t kLongestName = 32 * kKiB;  // In letters.

int ErrnoOf(nt::Status status) {
  switch (static_cast<uint32_t>(status)) {
    case 0xc0000035:  // STATUS_OBJECT_NAME_COLLISION
      return EEXIST;
    case 0xc0000022:  // STATUS_ACCESS_DENIED
    case 0xc0000043:  // STATUS_SHARING_VIOLATION
      return EACCES;
    case 0xc0000033:  // STATUS_OBJECT_NAME_INVALID
      return EINVAL;
    case 0xc0000034:  // STATUS_OBJECT_NAME_NOT_FOUND
    case 0xc000003a:  // STATUS_OBJECT_PATH_NOT_FOUND
      return ENOENT;
    case 0xc0000044:  // STATUS_QUOTA_EXCEEDED
    case 0xc000007f:  // STATUS_DISK_FULL
      return ENOSPC;
    case 0xc00000a2:  // STATUS_MEDIA_WRITE_PROTECTED
      return EROFS;
    case 0xc0000017:  // STATUS_NO_MEMORY
    case 0xc0000018:  // STATUS_CONFLICTING_ADDRESSES
    case 0xc000012d:  // STATUS_COMMITMENT_LIMIT
      return ENOMEM;
    default:
      return Succeeded(status) ? 0 : EIO;
  }
}

nt::Status Open(nt::Handle& file, nt::ObjectName name, std::wstring_view path, ACCESS_MASK access,
                Disposition disposition, Option kind = kNoFolder) {
  const nt::Text text = nt::Text::Of(path);
  name.name = &text;
  nt::IoResult result;
  return nt::NtCreateFile(file.out(), access | SYNCHRONIZE, &name, &result, nullptr,
                          FILE_ATTRIBUTE_NORMAL,
                          FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, disposition,
                          kind | kSynchronous, nullptr, 0);
}

// Creates a file with one entry in its access list, for the user, and none from its folder's.
nt::Status CreatePrivate(nt::Handle& file, std::wstring_view path) {
  nt::Handle token;
  std::array<uint64_t, 32> user{};
  std::array<uint64_t, 32> list{};
  auto* acl = reinterpret_cast<ACL*>(list.data());
  ULONG needed = 0;
  nt::Status status = nt::NtOpenProcessToken(nt::Self(), TOKEN_QUERY, token.out());
  if (Succeeded(status))
    status = nt::NtQueryInformationToken(token.get(), TokenUser, user.data(), sizeof user, &needed);
  if (!Succeeded(status)) return status;
  const auto who = reinterpret_cast<PSID>(user[0]);
  nt::RtlCreateAcl(acl, sizeof list, ACL_REVISION);
  nt::RtlAddAccessAllowedAce(acl, ACL_REVISION, FILE_ALL_ACCESS, who);
  SECURITY_DESCRIPTOR security{.Revision = SECURITY_DESCRIPTOR_REVISION,
                               .Control = SE_DACL_PRESENT | SE_DACL_PROTECTED,
                               .Owner = who,
                               .Dacl = acl};
  return Open(file, {.security = &security}, path, GENERIC_READ | GENERIC_WRITE, kCreate);
}

void MakeParents(std::wstring_view path) {
  for (size_t slash = path.find(L'\\', 7); slash != std::wstring_view::npos;
       slash = path.find(L'\\', slash + 1)) {
    nt::Handle folder;
    Open(folder, {}, path.substr(0, slash), FILE_READ_ATTRIBUTES, kOpenOrCreate, kFolder);
  }
}

template <size_t kWords>
std::optional<std::array<uint64_t, kWords>> Ask(HANDLE file, FileQuestion question) {
  std::array<uint64_t, kWords> words{};
  nt::IoResult result;
  if (!Succeeded(nt::NtQueryInformationFile(file, &result, words.data(), sizeof words, question)))
    return std::nullopt;
  return words;
}

// Any other question about a pipe or a console would wait for a read that another thread is in.
bool IsOnDisk(HANDLE file) {
  // FILE_DEVICE_CD_ROM, _DFS, _DISK, _NETWORK_FILE_SYSTEM, _VIRTUAL_DISK and their file systems.
  constexpr std::array<ULONG, 7> kKinds = {2, 3, 6, 7, 8, 0x14, 0x24};
  constexpr int kDevice = 4;
  std::array<ULONG, 2> device{};
  nt::IoResult result;
  return file != nullptr &&
         Succeeded(nt::NtQueryVolumeInformationFile(file, &result, device.data(), sizeof device,
                                                    kDevice)) &&
         std::ranges::find(kKinds, device[0]) != kKinds.end();
}

// For the calls that answer with a counted string and then its letters.
template <typename Query>
std::wstring NameFrom(Query query) {
  for (const size_t letters : {size_t{MAX_PATH}, kLongestName}) {
    std::vector<nt::Text> answer(2 + (letters * sizeof(wchar_t) / sizeof(nt::Text)));
    if (Succeeded(query(answer.data(), static_cast<ULONG>(answer.size() * sizeof(nt::Text)))))
      return std::wstring(answer[0].view());
  }
  return L"";
}

// Writing the zeros makes the disk grant the blocks: a page without one would be an exception.
nt::Status Append(HANDLE file, Range part, char* data) {
  const std::vector<char> zeros(kGranule);
  for (auto at = static_cast<int64_t>(part.begin); at < static_cast<int64_t>(part.end);
       at += kGranule) {
    nt::IoResult result;
    const nt::Status status = nt::NtWriteFile(file, nullptr, nullptr, nullptr, &result,
                                              zeros.data(), kGranule, &at, nullptr);
    if (!Succeeded(status)) return status;
  }
  nt::Handle section;
  const nt::Status status = nt::NtCreateSection(section.out(), SECTION_MAP_READ | SECTION_MAP_WRITE,
                                                nullptr, nullptr, PAGE_READWRITE, SEC_COMMIT, file);
  if (!Succeeded(status)) return status;
  void* address = data + part.begin;
  auto offset = static_cast<int64_t>(part.begin);
  size_t size = part.size();
  return nt::NtMapViewOfSection(section.get(), nt::Self(), &address, 0, 0, &offset, &size,
                                kUnmapInChildren, 0, PAGE_READWRITE);
}

// For a file that the host shares with nobody.
size_t ReadThroughView(HANDLE file, uint64_t offset, std::span<char> out) {
  const auto sizes = Ask<3>(file, kSizes);
  const Range wanted = Range::Of(offset, out.size()).Clip({0, sizes ? (*sizes)[1] : 0});
  auto start = static_cast<int64_t>(RoundDown(offset, kGranule));
  size_t size = wanted.end - start;
  static constinit uint64_t place = 0;
  if (place == 0) place = NextFileAddress();
  void* view = reinterpret_cast<void*>(place);
  nt::Handle section;
  if (wanted.empty() ||
      !Succeeded(nt::NtCreateSection(section.out(), SECTION_MAP_READ, nullptr, nullptr,
                                     PAGE_READONLY, SEC_COMMIT, file)) ||
      !Succeeded(nt::NtMapViewOfSection(section.get(), nt::Self(), &view, 0, 0, &start, &size,
                                        kUnmapInChildren, 0, PAGE_READONLY))) {
    return 0;
  }
  const bool read = ReadMemory(wanted.Rebase(start, reinterpret_cast<uint64_t>(view)), out.data());
  nt::NtUnmapViewOfSection(nt::Self(), view);
  return read ? wanted.size() : 0;
}

}  // namespace

std::wstring NtPathOfView(uint64_t address) {
  return NameFrom([&](void* out, ULONG size) {
    size_t needed = 0;
    return nt::NtQueryVirtualMemory(nt::Self(), reinterpret_cast<void*>(address), nt::kMappedName,
                                    out, size, &needed);
  });
}

nt::Handle OpenForAttributes(const std::wstring& nt_path) {
  nt::Handle file;
  Open(file, {}, nt_path, FILE_READ_ATTRIBUTES, kOpen);
  return file;
}

std::optional<FileIdentity> IdentifyFile(int descriptor) {
  constexpr int kVolume = 1;
  HANDLE file = HandleOf(descriptor);
  if (descriptor < 0 || !IsOnDisk(file)) return std::nullopt;
  const auto sizes = Ask<3>(file, kSizes);
  if (!sizes || (((*sizes)[2] >> 40) & 0xff) != 0) return std::nullopt;  // Or it is a folder.
  // The label that follows the serial number does not fit, which is only a warning.
  std::array<ULONG, 6> volume{};
  nt::IoResult result;
  nt::NtQueryVolumeInformationFile(file, &result, volume.data(), sizeof volume, kVolume);
  const auto index = Ask<1>(file, kIndex);
  const auto times = Ask<5>(file, kTimes);
  return FileIdentity{.device = volume[2],
                      .inode = index ? (*index)[0] : 0,
                      .size = (*sizes)[1],
                      .modified = times ? FromWindowsTime((*times)[2]) : 0};
}

std::optional<FileIdentity> IdentifyFile(const std::string& path) {
  return IdentifyFile(nt::DescriptorOf(OpenForAttributes(ToNtPath(path)).get()));
}

FileStamp StampFile(const std::string& path) {
  const nt::Handle file = OpenForAttributes(ToNtPath(path));
  if (!IsOnDisk(file.get())) return {};
  const auto index = Ask<1>(file.get(), kIndex);
  const auto times = Ask<5>(file.get(), kTimes);
  if (!index || !times) return {};
  return {(*index)[0], FromWindowsTime((*times)[2]), FromWindowsTime((*times)[3])};
}

bool PathExists(const std::string& path) {
  nt::Handle file;
  return Succeeded(Open(file, {}, ToNtPath(path), FILE_READ_ATTRIBUTES, kOpen, kAnyKind));
}

std::string PathOf(int descriptor) {
  constexpr int kName = 1;
  const std::wstring name = NameFrom([&](void* out, ULONG size) {
    return nt::NtQueryObject(HandleOf(descriptor), kName, out, size, nullptr);
  });
  return name.empty() ? "(unnamed file)" : ToDrivePath(name);
}

std::optional<uint64_t> PositionOf(int descriptor) {
  HANDLE file = HandleOf(descriptor);
  const auto position = IsOnDisk(file) ? Ask<1>(file, kPosition) : std::nullopt;
  return position ? std::optional((*position)[0]) : std::nullopt;
}

std::string ReadStartOf(const std::string& path) {
  nt::Handle file;
  std::string text(8 * kKiB, '\0');
  nt::IoResult result;
  const bool is_read =
      Succeeded(Open(file, {}, ToNtPath(path), GENERIC_READ, kOpen)) && IsOnDisk(file.get()) &&
      Succeeded(nt::NtReadFile(file.get(), nullptr, nullptr, nullptr, &result, text.data(),
                               static_cast<ULONG>(text.size()), nullptr, nullptr));
  text.resize(is_read ? result.bytes : 0);
  return text;
}

size_t ReadAt(int descriptor, uint64_t offset, std::span<char> out) {
  // Even a read at an offset moves the position, so it takes a handle with a position of its own.
  nt::Handle own;
  if (!Succeeded(Open(own, {.root = HandleOf(descriptor)}, L"", GENERIC_READ, kOpen)))
    return ReadThroughView(HandleOf(descriptor), offset, out);
  nt::IoResult result;
  const auto at = static_cast<int64_t>(offset);
  const nt::Status status =
      nt::NtReadFile(own.get(), nullptr, nullptr, nullptr, &result, out.data(),
                     static_cast<ULONG>(out.size()), &at, nullptr);
  return Succeeded(status) ? result.bytes : 0;
}

// Shared memory is a view of the paging file, and has no path.
bool IsSharedMemoryPath(const std::string& /*path*/) { return false; }

std::string AbsolutePath(const std::string& path) {
  std::string out = path;
  std::ranges::replace(out, '\\', '/');
  if (out.starts_with("//") || (out.size() >= 2 && out[1] == ':')) return out;
  const std::string here = WorkingDirectory();
  return out.starts_with('/') ? here.substr(0, 2) + out : here + "/" + out;
}

int GrowingFile::Create(const std::string& path, size_t size) {
  const std::wstring name = ToNtPath(path);
  MakeParents(name);
  nt::Handle file;
  char* const data = reinterpret_cast<char*>(NextFileAddress());
  size = RoundUp(size, kGranule);
  if (data == nullptr) return ENOMEM;
  if (const int error = ErrnoOf(CreatePrivate(file, name)); error != 0) return error;
  if (const int error = ErrnoOf(Append(file.get(), {0, size}, data)); error != 0) return error;
  path_ = AbsolutePath(path);
  inode_ = IdentifyFile(nt::DescriptorOf(file.get())).value_or(FileIdentity{}).inode;
  data_ = data;
  size_ = size;
  return 0;
}

// A view cannot grow, so the next one is put right behind it.
int GrowingFile::Grow(size_t size) {
  nt::Handle file;
  size = RoundUp(size, kGranule);
  const nt::Status opened = Open(file, {}, ToNtPath(path_), GENERIC_READ | GENERIC_WRITE, kOpen);
  if (!Succeeded(opened)) return ErrnoOf(opened);
  const auto identity = IdentifyFile(nt::DescriptorOf(file.get()));
  if (!identity || identity->inode != inode_) return ENOENT;
  const int error = ErrnoOf(Append(file.get(), {size_, size}, data_));
  if (error == 0) size_ = size;
  return error;
}

// Unlocking pages that are not locked takes them out of the working set. Each view takes a call.
void GrowingFile::ReleasePages() {
  for (size_t at = 0; at < size_;) {
    const size_t size =
        std::max<size_t>(nt::RegionAt(reinterpret_cast<uint64_t>(data_ + at)).RegionSize, kGranule);
    VirtualUnlock(data_ + at, size);
    at += size;
  }
}

void GrowingFile::Unmap() {
  char* const data = std::exchange(data_, nullptr);
  for (size_t at = 0; data != nullptr && at < size_;) {
    char* const view = data + at;
    at += std::max<size_t>(nt::RegionAt(reinterpret_cast<uint64_t>(view)).RegionSize, kGranule);
    nt::NtUnmapViewOfSection(nt::Self(), view);
  }
}

std::string DescribeError(int error) { return ErrorText(error); }

const char* ErrorText(int error) { return std::strerror(error); }

void CreateSmallFile(std::span<const std::string_view> path_parts, std::string_view content) {
  static std::array<wchar_t, 4096> path;
  int length = 0;
  for (const std::string_view part : path_parts) {
    length += MultiByteToWideChar(CP_UTF8, 0, part.data(), static_cast<int>(part.size()),
                                  &path[length], static_cast<int>(path.size()) - length - 1);
  }
  path[length] = L'\0';
  const nt::Handle file(
      CreateFileW(path.data(), GENERIC_WRITE, 0, nullptr, CREATE_NEW, 0, nullptr));
  DWORD written = 0;
  WriteFile(file.get(), content.data(), static_cast<DWORD>(content.size()), &written, nullptr);
}

}  // namespace whoholds::platform
