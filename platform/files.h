// The host's open files, seen without disturbing them, and the file that a recording lives in.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "platform/file_stamp.h"

namespace whoholds::platform {

// One version of one file: a rewritten file has another identity.
struct FileIdentity {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  uint64_t modified = 0;

  friend bool operator==(const FileIdentity&, const FileIdentity&) = default;
  template <typename H>
  friend H AbslHashValue(H state, const FileIdentity& file) {
    return H::combine(std::move(state), file.device, file.inode, file.size, file.modified);
  }
};

// Empty unless it is a regular file.
std::optional<FileIdentity> IdentifyFile(int descriptor);
std::optional<FileIdentity> IdentifyFile(const std::string& path);
FileStamp StampFile(const std::string& path);
// Of any kind, a folder too.
bool PathExists(const std::string& path);
std::string PathOf(int descriptor);
std::optional<uint64_t> PositionOf(int descriptor);
// Returns the count read, and leaves the position alone.
size_t ReadAt(int descriptor, uint64_t offset, std::span<char> out);
// Its first few KiB, or "". Call inside RunExclusive.
std::string ReadStartOf(const std::string& path);
// Whether the path names memory that processes share, and not storage.
bool IsSharedMemoryPath(const std::string& path);

// A new file, mapped shared at an address that never changes. It keeps no descriptor, is not
// inherited by a fork, and only maps blocks that the disk has granted. Failures return an errno.
class GrowingFile {
 public:
  // Makes the folder too. Never opens an existing file.
  int Create(const std::string& path, size_t size);
  int Grow(size_t size);
  // Takes its pages out of the process's resident set, until they are next touched.
  void ReleasePages();
  void Unmap();

  char* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  std::string path_;
  uint64_t inode_ = 0;
  char* data_ = nullptr;
  size_t size_ = 0;
};

// The system's words for an errno.
std::string DescribeError(int error);

}  // namespace whoholds::platform
