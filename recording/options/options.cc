#include "recording/options/options.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace whoholds::recording {
namespace {

// Residency is known page by page, so a smaller block could not be measured.
constexpr uint64_t kSmallestMinSize = 4096;

constexpr std::array<std::string_view, 3> kVerifyNames = {"sampled", "full", "off"};

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  while (!text.empty() && kBlanks.find(text.front()) != kBlanks.npos) text.remove_prefix(1);
  while (!text.empty() && kBlanks.find(text.back()) != kBlanks.npos) text.remove_suffix(1);
  return text;
}

// For keywords and units, which are ASCII in every locale.
std::string Normalize(std::string_view text) {
  std::string word(Trim(text));
  for (char& c : word) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return word;
}

std::string Fault(std::string_view text, std::string_view fault) {
  return std::string("'").append(text).append("' ").append(fault);
}

std::string_view TakeDigits(std::string_view& text) {
  size_t length = 0;
  while (length < text.size() && IsDigit(text[length])) ++length;
  const std::string_view digits(text.data(), length);
  text.remove_prefix(length);
  return digits;
}

// As in GNU coreutils: "k" and "KiB" are 1024, "kB" is 1000.
std::optional<uint64_t> UnitBytes(std::string_view unit) {
  if (unit.empty() || unit == "b" || unit == "byte" || unit == "bytes") return 1;
  const size_t power = std::string_view("kmgtp").find(unit.front());
  unit.remove_prefix(1);
  const bool binary = unit.empty() || unit == "i" || unit == "ib";
  if (power == std::string_view::npos || (!binary && unit != "b")) return std::nullopt;
  uint64_t bytes = 1;
  for (size_t i = 0; i <= power; ++i) bytes *= binary ? 1024 : 1000;
  return bytes;
}

std::string StoreSize(std::string_view text, uint64_t least, uint64_t& size) {
  std::string error;
  const std::optional<uint64_t> parsed = ParseSize(text, error);
  if (!parsed) return error;
  if (*parsed < least) {
    return Fault(text, "is too small: the least is " + std::to_string(least >> 10) + " KiB");
  }
  size = *parsed;
  return "";
}

std::string StorePath(std::string_view text, std::string& path) {
  if (text.empty()) return "the path is empty";
  path = text;
  return "";
}

std::string StoreSwitch(std::string_view text, bool& value) {
  const std::string word = Normalize(text);
  const bool on = word == "1" || word == "true" || word == "yes" || word == "on";
  const bool off = word == "0" || word == "false" || word == "no" || word == "off";
  if (!on && !off) return Fault(text, "is neither on nor off: write 1 or 0");
  value = on;
  return "";
}

std::string StoreVerify(std::string_view text, Options& options) {
  const auto* name = std::find(kVerifyNames.begin(), kVerifyNames.end(), Normalize(text));
  if (name == kVerifyNames.end()) return Fault(text, "is not one of sampled, full and off");
  options.verify = static_cast<Verify>(name - kVerifyNames.begin());
  return "";
}

template <std::optional<uint64_t> Options::* kLimit>
std::string StoreLimit(std::string_view text, Options& options) {
  uint64_t size = 0;
  std::string error = StoreSize(text, 0, size);
  if (error.empty()) options.*kLimit = size;
  return error;
}

template <std::optional<uint64_t> Options::* kLimit>
std::string PrintLimit(const Options& options) {
  return options.*kLimit ? std::to_string(*(options.*kLimit)) : std::string();
}

// Reads "2.5" in millionths.
std::optional<uint64_t> TakeMillionths(std::string_view& text) {
  const std::string_view whole = TakeDigits(text);
  if (text.starts_with('.')) text.remove_prefix(1);
  const std::string_view fraction = TakeDigits(text);
  if ((whole.empty() && fraction.empty()) || whole.size() > 9) return std::nullopt;
  uint64_t value = 0;
  for (const char digit :
       std::string(whole).append(fraction).append(6, '0').substr(0, whole.size() + 6)) {
    value = value * 10 + static_cast<uint64_t>(digit - '0');
  }
  return value;
}

std::string StoreSnapshotBudget(std::string_view text, Options& options) {
  const std::string words = Normalize(text);
  PauseBudget budget{0, 0};
  for (size_t start = 0; words != "off" && start <= words.size();) {
    const size_t end = std::min(words.find('+', start), words.size());
    std::string_view term = Trim({words.data() + start, end - start});
    const std::optional<uint64_t> value = TakeMillionths(term);
    const std::string_view unit = Trim(term);
    if (value && unit == "%") {
      budget.millionths += *value / 100;
    } else if (value && (unit == "ms" || unit == "s" || (unit.empty() && *value == 0))) {
      budget.nanoseconds += *value * (unit == "s" ? 1000 : 1);
    } else {
      return Fault(text, "is not a budget such as 10s, 1s+2% or off");
    }
    start = end + 1;
  }
  options.snapshot_budget = budget;
  return "";
}

std::string PrintSnapshotBudget(const Options& options) {
  const auto decimal = [](uint64_t millionths) {
    return std::to_string(millionths / 1'000'000) + "." +
           std::to_string(1'000'000 + millionths % 1'000'000).substr(1);
  };
  return decimal(options.snapshot_budget.nanoseconds / 1000) + "s+" +
         decimal(options.snapshot_budget.millionths * 100) + "%";
}

constexpr auto kCudaModes =
    std::to_array<std::string_view>({"auto", "wrappers", "cupti", "both", "off"});

std::string StoreCudaMode(std::string_view text, Options& options) {
  const auto mode = std::ranges::find(kCudaModes, Normalize(text));
  if (mode == kCudaModes.end()) return Fault(text, "is not auto, wrappers, cupti, both or off");
  options.cuda = static_cast<CudaMode>(mode - kCudaModes.begin());
  return "";
}

// In the hand-off, each letter holds four bits of the key.
constexpr std::string_view kKeyEntry = "hash-key";
constexpr size_t kKeyLetters = 32;

std::string PrintKey(const HashKey& key) {
  std::string text;
  for (size_t i = 0; i < kKeyLetters; ++i)
    text += static_cast<char>('a' + ((key[i / 16] >> (4 * (i % 16))) & 15));
  return text;
}

HashKey ParseKey(std::string_view text) {
  HashKey key{};
  for (size_t i = 0; i < kKeyLetters && text.size() == kKeyLetters; ++i)
    key[i / 16] |= static_cast<uint64_t>((text[i] - 'a') & 15) << (4 * (i % 16));
  return key;
}

constexpr auto kOptions = std::to_array<OptionSpec>({
    {"output", 'o', "WHOHOLDS_OUTPUT", "DIR", "whoholds-<program>-<pid>",
     "The folder for recordings and reports", true,
     [](std::string_view text, Options& options) { return StorePath(text, options.output); },
     [](const Options& options) { return options.output; }},
    {"force", 'f', "WHOHOLDS_FORCE", "", "", "Replace the recording that the folder holds", false,
     [](std::string_view text, Options& options) { return StoreSwitch(text, options.force); },
     [](const Options& options) { return std::string(options.force ? "1" : "0"); }},
    {"quiet", 'q', "WHOHOLDS_QUIET", "", "", "Print no summary", false,
     [](std::string_view text, Options& options) { return StoreSwitch(text, options.quiet); },
     [](const Options& options) { return std::string(options.quiet ? "1" : "0"); }},
    {"verbose", 'v', "WHOHOLDS_VERBOSE", "", "", "Say what was examined, what was skipped, and why",
     false,
     [](std::string_view text, Options& options) { return StoreSwitch(text, options.verbose); },
     [](const Options& options) { return std::string(options.verbose ? "1" : "0"); }},
    {"min-size", 0, "WHOHOLDS_MIN_SIZE", "SIZE", "64KiB",
     "Follow blocks and copies from this size on; at least 4KiB", true,
     [](std::string_view text, Options& options) {
       return StoreSize(text, kSmallestMinSize, options.min_size);
     },
     [](const Options& options) { return std::to_string(options.min_size); }},
    {"min-finding", 0, "WHOHOLDS_MIN_FINDING", "SIZE", "8MiB", "Leave out smaller findings", true,
     [](std::string_view text, Options& options) {
       return StoreSize(text, 0, options.min_finding);
     },
     [](const Options& options) { return std::to_string(options.min_finding); }},
    {"minor", 0, "WHOHOLDS_MINOR", "", "",
     "Also count findings whose fix would save little or nothing", true,
     [](std::string_view text, Options& options) { return StoreSwitch(text, options.minor); },
     [](const Options& options) { return std::string(options.minor ? "1" : "0"); }},
    {"verify", 0, "WHOHOLDS_VERIFY", "MODE", "sampled",
     "How much of a copy is compared with its original: sampled, full or off", true, StoreVerify,
     [](const Options& options) {
       return std::string(kVerifyNames[static_cast<size_t>(options.verify)]);
     }},
    {"snapshot-budget", 0, "WHOHOLDS_SNAPSHOT_BUDGET", "TIME", "1s+1%",
     "How much optional work, such as snapshots and searches for copies, may pause the program: an "
     "allowance plus a share of its run time; off takes no snapshots",
     true, StoreSnapshotBudget, PrintSnapshotBudget},
    {"cuda", 0, "WHOHOLDS_CUDA", "MODE", "auto",
     "How calls of the CUDA driver are seen: auto, wrappers, cupti, both or off", true,
     StoreCudaMode,
     [](const Options& options) {
       return std::string(kCudaModes[static_cast<size_t>(options.cuda)]);
     }},
    {"verify-device", 0, "WHOHOLDS_VERIFY_DEVICE", "", "",
     "Compare bytes on the GPU too; without this a copy there is only suspected", true,
     [](std::string_view text, Options& options) {
       return StoreSwitch(text, options.verify_device);
     },
     [](const Options& options) { return std::string(options.verify_device ? "1" : "0"); }},
    {"native-holders", 0, "WHOHOLDS_NATIVE_HOLDERS", "", "",
     "Follow every malloc and scan for pointers, to name holders in C and C++", true,
     [](std::string_view text, Options& options) {
       return StoreSwitch(text, options.native_holders);
     },
     [](const Options& options) { return std::string(options.native_holders ? "1" : "0"); }},
    {"my-code", 0, "WHOHOLDS_MY_CODE", "LIST", "",
     "Blame only the script and these packages, folders and files, separated by commas", false,
     [](std::string_view text, Options& options) { return StorePath(text, options.my_code); },
     [](const Options& options) { return options.my_code; }},
    {"no-source", 0, "WHOHOLDS_NO_SOURCE", "", "",
     "Leave the text of source lines out of the reports", true,
     [](std::string_view text, Options& options) { return StoreSwitch(text, options.no_source); },
     [](const Options& options) { return std::string(options.no_source ? "1" : "0"); }},
    {"no-mask", 0, "WHOHOLDS_NO_MASK", "", "",
     "Show commands, keys and source lines as they are, with any secrets in them", true,
     [](std::string_view text, Options& options) { return StoreSwitch(text, options.no_mask); },
     [](const Options& options) { return std::string(options.no_mask ? "1" : "0"); }},
    {"warn", 0, "WHOHOLDS_WARN", "", "", "Print a line as each new cycle is collected", false,
     [](std::string_view text, Options& options) { return StoreSwitch(text, options.warn); },
     [](const Options& options) { return std::string(options.warn ? "1" : "0"); }},
    {"fail-over", 0, "WHOHOLDS_FAIL_OVER", "SIZE", "",
     "Exit 23 if the program succeeded and confirmed findings add up to more", false,
     StoreLimit<&Options::fail_over>, PrintLimit<&Options::fail_over>},
    {"fail-peak", 0, "WHOHOLDS_FAIL_PEAK", "SIZE", "",
     "Exit 23 if the program succeeded and its peak in RAM is higher", false,
     StoreLimit<&Options::fail_peak>, PrintLimit<&Options::fail_peak>},
    {"fail-gpu-peak", 0, "WHOHOLDS_FAIL_GPU_PEAK", "SIZE", "",
     "Exit 23 if the program succeeded and the peak of a GPU is higher", false,
     StoreLimit<&Options::fail_gpu_peak>, PrintLimit<&Options::fail_gpu_peak>},
    {"live", 0, "", "", "", "Show whoholds top while it runs, and the program's output afterwards",
     false, [](std::string_view text, Options& options) { return StoreSwitch(text, options.live); },
     [](const Options& options) { return std::string(options.live ? "1" : "0"); }},
    {"suppressions", 0, "WHOHOLDS_SUPPRESSIONS", "FILE", "",
     "Leave out the findings that this file's rules match", false,
     [](std::string_view text, Options& options) { return StorePath(text, options.suppressions); },
     [](const Options& options) { return options.suppressions; }},
});

}  // namespace

std::span<const OptionSpec> OptionTable() { return kOptions; }

std::optional<uint64_t> ParseSize(std::string_view text, std::string& error) {
  std::string_view rest = Trim(text);
  const std::string_view whole = TakeDigits(rest);
  std::string_view fraction;
  if (rest.starts_with('.')) {
    rest.remove_prefix(1);
    fraction = TakeDigits(rest);
  }
  if (rest.starts_with(',')) {
    error = Fault(text, "has a comma, which could mean two things: write 1.5GB or 1500MB");
    return std::nullopt;
  }
  const std::optional<uint64_t> unit = UnitBytes(Normalize(rest));
  if ((whole.empty() && fraction.empty()) || !unit) {
    error = Fault(text, "is not a size such as 64k, 1.5GB or 512 MiB");
    return std::nullopt;
  }
  if (*unit == 1 && fraction.find_first_not_of('0') != std::string_view::npos) {
    error = Fault(text, "is not a whole number of bytes: add a unit, as in 1.5GB");
    return std::nullopt;
  }

  uint64_t fraction_bytes = 0;
  for (auto digit = fraction.rbegin(); digit != fraction.rend(); ++digit) {
    fraction_bytes = (fraction_bytes + static_cast<uint64_t>(*digit - '0') * *unit) / 10;
  }
  const uint64_t most_units = (std::numeric_limits<uint64_t>::max() - fraction_bytes) / *unit;
  uint64_t units = 0;
  for (const char digit : whole) {
    const auto value = static_cast<uint64_t>(digit - '0');
    if (units > (most_units - value) / 10) {
      error = Fault(text, "is too large");
      return std::nullopt;
    }
    units = units * 10 + value;
  }
  return units * *unit + fraction_bytes;
}

std::string ApplyEnvironment(const char* const* environment, Options& options) {
  std::string first_error;
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    for (const OptionSpec& spec : kOptions) {
      std::string_view entry = *environment;
      if (!entry.starts_with(spec.variable)) continue;
      entry.remove_prefix(spec.variable.size());
      // An empty value is how shells and CI files say "not set".
      if (!entry.starts_with('=') || entry.size() == 1) continue;
      entry.remove_prefix(1);
      const std::string error = spec.parse(entry, options);
      if (!error.empty() && first_error.empty()) {
        first_error.append(spec.variable).append(": ").append(error);
      }
    }
  }
  return first_error;
}

// Each entry is "name=length:value;". The length lets a path hold any byte.
std::string EncodeHandoff(const Options& options) {
  std::string text;
  const auto add = [&](std::string_view name, const std::string& value) {
    if (value.empty()) return;
    text.append(name).append("=").append(std::to_string(value.size())).append(":");
    text.append(value).append(";");
  };
  for (const OptionSpec& spec : kOptions) {
    if (spec.recorded) add(spec.name, spec.print(options));
  }
  add(kKeyEntry, PrintKey(options.hash_key));
  return text;
}

bool DecodeHandoff(std::string_view text, Options& options) {
  if (text.empty()) return false;
  Options decoded = options;
  while (!text.empty()) {
    const size_t equals = text.find('=');
    if (equals == std::string_view::npos) return false;
    const std::string_view name(text.data(), equals);
    text.remove_prefix(equals + 1);

    const std::string_view digits = TakeDigits(text);
    if (digits.empty() || digits.size() > 9 || !text.starts_with(':')) return false;
    text.remove_prefix(1);
    size_t length = 0;
    for (const char digit : digits) length = length * 10 + static_cast<size_t>(digit - '0');
    if (length >= text.size() || text[length] != ';') return false;

    if (name == kFirstProcessEntry.substr(0, kFirstProcessEntry.find('=')))
      decoded.is_first_process = true;
    if (name == kKeyEntry) decoded.hash_key = ParseKey({text.data(), length});
    // An unknown name comes from a newer command, and is passed over.
    const auto spec = std::ranges::find(kOptions, name, &OptionSpec::name);
    if (spec != kOptions.end() && !spec->parse({text.data(), length}, decoded).empty())
      return false;
    text.remove_prefix(length + 1);
  }
  options = decoded;
  return true;
}

}  // namespace whoholds::recording
