#include "platform/linux/keeper.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>

#include <cerrno>
#include <charconv>
#include <cstring>

#include "platform/linux/syscall.h"

namespace whoholds::platform {
namespace {

constexpr timeval kLongestWaitForKeeper{.tv_sec = 5, .tv_usec = 0};

// FNV-1a, which can go on from where it was.
constexpr uint64_t kEmptyDigest = 0xcbf29ce484222325;
uint64_t Digest(uint64_t digest, char next) {
  return (digest ^ static_cast<uint8_t>(next)) * 0x100000001b3;
}

// Of the lines of a status file that give the seccomp mode and the number of filters.
uint64_t DigestOfFilters(const char* status) {
  constexpr std::string_view kStart = "Seccomp";
  const Descriptor file(status, O_RDONLY);
  uint64_t digest = kEmptyDigest;
  size_t column = 0;
  bool matches = true;
  std::array<char, 256> buffer{};
  for (int64_t size = 0;
       (size = Syscall(SYS_read, file.get(), buffer.data(), buffer.size())) > 0;) {
    for (const char next : std::string_view(buffer.data(), size)) {
      if (column < kStart.size()) matches &= next == kStart[column];
      if (++column > kStart.size() && matches) digest = Digest(digest, next);
      if (next != '\n') continue;
      column = 0;
      matches = true;
    }
  }
  return digest;
}

// A program that gives up its user may well forbid itself sockets, on pain of death. The filters
// that the container's first process has are the launcher's too, and that has made a socket.
bool MayUseSockets() {
  if (Syscall(SYS_prctl, PR_GET_SECCOMP) <= 0) return true;
  const uint64_t own = DigestOfFilters("/proc/thread-self/status");
  return own != kEmptyDigest && own == DigestOfFilters("/proc/1/status");
}

// Returns the descriptor that came with the reply, or -1.
int AskKeeper(std::string_view folder, const KeeperRequest& request, KeeperReply& reply) {
  reply.error = EACCES;
  if (!MayUseSockets()) return -1;
  const Descriptor socket(Syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
    Syscall(SYS_setsockopt, socket.get(), SOL_SOCKET, option, &kLongestWaitForKeeper,
            sizeof(timeval));
  const sockaddr_un address = KeeperAddress(folder);
  // Anybody can take the address once the launcher has gone.
  ucred peer{};
  socklen_t peer_size = sizeof peer;
  if (Syscall(SYS_connect, socket.get(), &address, sizeof address) != 0 ||
      Syscall(SYS_getsockopt, socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) != 0 ||
      peer.uid != 0 ||
      Syscall(SYS_sendto, socket.get(), &request, sizeof request, MSG_NOSIGNAL) < 0) {
    return -1;
  }
  iovec data{&reply, sizeof reply};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  int64_t received = -EINTR;
  while (received == -EINTR)
    received = Syscall(SYS_recvmsg, socket.get(), &message, MSG_CMSG_CLOEXEC);
  reply.library.back() = '\0';
  int descriptor = -1;
  const cmsghdr* rights = received > 0 ? CMSG_FIRSTHDR(&message) : nullptr;
  if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS)
    std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
  return descriptor;
}

}  // namespace

sockaddr_un KeeperAddress(std::string_view folder) {
  constexpr std::string_view kPrefix = "whoholds-";
  uint64_t digest = kEmptyDigest;
  for (const char next : folder) digest = Digest(digest, next);
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  char* const name = address.sun_path + 1;
  std::to_chars(name + kPrefix.copy(name, kPrefix.size()), std::end(address.sun_path), digest);
  return address;
}

int64_t OpenInOutputFolder(const char* path, bool create) {
  const int flags = O_RDWR | O_CLOEXEC | (create ? O_CREAT | O_EXCL : O_NOFOLLOW);
  const int64_t opened = Syscall(SYS_openat, AT_FDCWD, path, flags, 0600);
  if (opened != -EACCES) return opened;
  const std::string_view whole = path;
  const size_t slash = whole.rfind('/');
  KeeperRequest request{create ? KeeperRequest::Kind::kCreate : KeeperRequest::Kind::kReopen};
  whole.substr(slash + 1).copy(request.name.data(), request.name.size() - 1);
  KeeperReply reply;
  const int descriptor = AskKeeper(whole.substr(0, slash), request, reply);
  return descriptor >= 0 ? descriptor : -(reply.error > 0 ? reply.error : EACCES);
}

KeeperReply AskForLibrary(std::string_view folder) {
  KeeperReply reply;
  const Descriptor none(AskKeeper(folder, {KeeperRequest::Kind::kLibrary}, reply));
  return reply;
}

}  // namespace whoholds::platform
