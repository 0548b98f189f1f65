#include "report/text/present_text.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/text/summary.h"
#include "report/text/text.h"
#include "report/wording.h"

namespace whoholds::report {
namespace {

constexpr size_t kMostPresentLines = 10;

std::string RenderHolder(const analysis::Holder& row) {
  const std::string what =
      absl::StrCat(Count(row.count, "block"), row.role == analysis::HolderRole::kNone ? "" : ", ",
                   NameOf(row.role),
                   row.sites.empty() ? "" : ", from " + Printable(DescribePlace(row.sites[0])));
  return absl::StrFormat("%9s  %-7s  %s\n%20s%s\n", FormatBytes(row.bytes), NameOf(row.memory),
                         Printable(row.holders.empty() ? "(no path)" : row.holders.front()), "",
                         what);
}

}  // namespace

std::string RenderPresent(const analysis::Present& present) {
  std::string out = RenderAccount(present.account, kMostPresentLines);
  for (const analysis::Device& device : present.devices) {
    absl::StrAppend(&out, "\nOn ", Printable(device.name), " it has ", FormatBytes(device.last),
                    ":\n", RenderAccount(device.account, kMostPresentLines));
  }
  out += present.holders.empty() ? "\nIt holds no large block.\n" : "\nIts large blocks:\n";
  for (const analysis::Holder& row : present.holders) out += RenderHolder(row);
  return out;
}

}  // namespace whoholds::report
