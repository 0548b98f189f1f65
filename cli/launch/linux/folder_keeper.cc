#include "cli/launch/folder_keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <thread>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "cli/launch/linux/preloading.h"
#include "cli/processes.h"
#include "cli/system.h"
#include "platform/linux/keeper.h"
#include "recording/format/unwatched_format.h"
#include "recording/options/options.h"

namespace whoholds::cli {
namespace {

using platform::KeeperReply;
using platform::KeeperRequest;

// Any process can connect, and its parents are the one thing about it that it cannot forge.
bool DescendsFromLauncher(Pid pid) {
  for (int steps = 0; pid > 0 && steps < 1000; ++steps) {
    pid = ReadStat(pid).value_or(ProcessStat{}).parent;
    if (pid == getpid()) return true;
  }
  return false;
}

void SendReply(int connection, KeeperReply reply, int file) {
  iovec data{&reply, sizeof reply};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof file)> control{};
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  if (file >= 0) {
    message.msg_control = control.data();
    message.msg_controllen = control.size();
    auto* rights = reinterpret_cast<cmsghdr*>(control.data());
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof file);
    std::memcpy(CMSG_DATA(rights), &file, sizeof file);
  }
  sendmsg(connection, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

class SocketKeeper final : public FolderKeeper {
 public:
  SocketKeeper(int socket, int stop, std::string folder, std::filesystem::path library)
      : socket_(socket),
        stop_(stop),
        folder_(std::move(folder)),
        library_(std::move(library)),
        thread_(StartThreadWithoutSignals([this] { Serve(); })) {}

  ~SocketKeeper() override {
    eventfd_write(stop_, 1);
    thread_.join();
    close(socket_);
    close(stop_);
  }

 private:
  void Serve() {
    while (true) {
      // Under gVisor, shutting the socket down would not end a wait in accept.
      std::array<pollfd, 2> waits = {{{socket_, POLLIN, 0}, {stop_, POLLIN, 0}}};
      poll(waits.data(), waits.size(), -1);
      if (waits[1].revents != 0) return;
      const int connection = accept4(socket_, nullptr, nullptr, SOCK_CLOEXEC);
      if (connection < 0 && errno != EAGAIN && errno != ECONNABORTED) return;
      if (connection < 0) continue;
      Answer(connection);
      close(connection);
    }
  }

  void Answer(int connection) {
    ucred peer{};
    socklen_t size = sizeof peer;
    const timeval patience{.tv_sec = 2, .tv_usec = 0};
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    KeeperRequest request;
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
        !DescendsFromLauncher(peer.pid) ||
        recv(connection, &request, sizeof request, 0) != sizeof request) {
      return;
    }
    KeeperReply reply;
    if (request.kind == KeeperRequest::Kind::kLibrary) {
      if (copy_.empty()) copy_ = CopyForAllUsers(library_);
      copy_.copy(reply.library.data(), reply.library.size() - 1);
      return SendReply(connection, reply, -1);
    }
    request.name.back() = '\0';
    const int file =
        Open(request.name.data(), request.kind == KeeperRequest::Kind::kCreate, peer.pid);
    reply.error = file < 0 ? -file : 0;
    SendReply(connection, reply, file);
    if (file >= 0) close(file);
  }

  // A process gets new recordings, and its own again. Returns a descriptor, or an errno negated.
  int Open(const std::string& name, bool create, Pid asker) const {
    const bool is_recording =
        name.ends_with(recording::kRecordingSuffix) || name.ends_with(recording::kUnwatchedSuffix);
    const bool is_own = name.starts_with(absl::StrCat(HostName(), "-", asker, "-"));
    if (!is_recording || absl::StrContains(name, '/') || (!create && !is_own)) return -EACCES;
    const int flags = O_RDWR | O_CLOEXEC | O_NOFOLLOW | (create ? O_CREAT | O_EXCL : 0);
    const int file = open((folder_ + "/" + name).c_str(), flags, 0600);
    if (file < 0) return -errno;
    fchmod(file, 0600);
    return file;
  }

  int socket_;
  int stop_;
  std::string folder_;
  std::filesystem::path library_;
  std::string copy_;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<FolderKeeper> FolderKeeper::Start(const std::string& folder,
                                                  const std::filesystem::path& library) {
  if (geteuid() != 0) return nullptr;
  const int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (listener < 0) return nullptr;
  const int stop = eventfd(0, EFD_CLOEXEC);
  const sockaddr_un address = platform::KeeperAddress(folder);
  if (stop >= 0 &&
      bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
      listen(listener, SOMAXCONN) == 0) {
    try {
      return std::make_unique<SocketKeeper>(listener, stop, folder, library);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): no thread, no keeper.
    }
  }
  close(listener);
  if (stop >= 0) close(stop);
  return nullptr;
}

}  // namespace whoholds::cli
