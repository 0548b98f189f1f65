// The options of a run, declared once for the command's flags, the WHOHOLDS_* variables and the
// hand-off from one process image to the next.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "recording/secrets/keyed_hash.h"

namespace whoholds::recording {

enum class Verify : uint32_t { kSampled, kFull, kOff };
enum class CudaMode : uint8_t { kAuto, kWrappers, kCupti, kBoth, kOff };

// How much optional work may be done: a fixed allowance, plus a share of the run time.
struct PauseBudget {
  uint64_t nanoseconds = 1'000'000'000;
  uint64_t millionths = 10'000;

  double Share() const { return static_cast<double>(millionths) / 1e6; }
  bool IsOff() const { return nanoseconds == 0 && millionths == 0; }
};

struct Options {
  std::string output;
  uint64_t min_size = uint64_t{64} << 10;
  uint64_t min_finding = uint64_t{8} << 20;
  Verify verify = Verify::kSampled;
  PauseBudget snapshot_budget;
  std::optional<uint64_t> fail_over;
  std::optional<uint64_t> fail_peak;
  std::optional<uint64_t> fail_gpu_peak;
  std::string suppressions;
  std::string my_code;
  bool force = false;
  bool quiet = false;
  bool verbose = false;
  bool warn = false;
  bool live = false;
  bool minor = false;
  CudaMode cuda = CudaMode::kAuto;
  bool verify_device = false;
  bool native_holders = false;
  bool no_source = false;
  bool no_mask = false;
  HashKey hash_key{};             // No user sets it, but it travels in the hand-off.
  bool is_first_process = false;  // The hand-off had kFirstProcessEntry, which is not passed on.
};

struct OptionSpec {
  std::string_view name;         // "min-size"
  char letter;                   // 'o', or 0
  std::string_view variable;     // "WHOHOLDS_MIN_SIZE"
  std::string_view placeholder;  // "SIZE"; empty for a switch
  std::string_view fallback;     // The default, as the help shows it.
  std::string_view help;
  bool recorded;  // The shim needs it, so it travels in the hand-off.
  // Stores the value and returns "", or returns what is wrong with it.
  std::string (*parse)(std::string_view text, Options& options);
  // The text that `parse` reads back.
  std::string (*print)(const Options& options);
};

// The shim calls everything here before any constructor has run, so none of it may depend on
// dynamic initialisation, the locale, streams or exceptions.
std::span<const OptionSpec> OptionTable();

// Reads "64k", "1.5GB" or "512 MiB". On failure, `error` says why.
std::optional<uint64_t> ParseSize(std::string_view text, std::string& error);

// Applies the WHOHOLDS_* entries of a null-terminated environment. A bad entry keeps its default;
// the result names the first such variable and its fault, and is "" if there is none.
std::string ApplyEnvironment(const char* const* environment, Options& options);

// Whoever starts a watched program sets this variable to EncodeHandoff(options), and LD_PRELOAD to
// the library's path, followed by ":" and the previous value if there was one, even an empty one.
// The shim undoes both before the program can look.
inline constexpr std::string_view kHandoffVariable = "WHOHOLDS_HANDOFF";
// The launcher adds this for the program that it starts.
inline constexpr std::string_view kFirstProcessEntry = "first-process=1:1;";
std::string EncodeHandoff(const Options& options);
bool DecodeHandoff(std::string_view text, Options& options);

// Every recording in an output folder ends in this.
inline constexpr std::string_view kRecordingSuffix = ".whoholds";

}  // namespace whoholds::recording
