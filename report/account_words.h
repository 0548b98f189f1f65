// The account in words, for the summary, the page and a diff. Nothing here is escaped yet.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "analysis/model.h"

namespace whoholds::report {

// "activations saved for backward", "freed, but kept by glibc's malloc"
std::string TitleOf(const analysis::AccountRow& row, std::span<const analysis::AccountRow> account);

// Rows that a reader thinks of as one.
struct JoinedRow {
  std::string key;  // The same in a later account of the process.
  std::string title;
  std::string whereabouts;  // Who holds it, or else the line that made it.
  uint64_t bytes = 0;
  const analysis::AccountRow* largest = nullptr;
};

// Largest first.
std::vector<JoinedRow> JoinAccount(std::span<const analysis::AccountRow> account);

// The largest rows as lines of text, with the like ones added up and the others in one last line.
std::vector<std::string> AccountLines(std::span<const analysis::AccountRow> account, size_t most);

struct AccountChange {
  std::string title;
  uint64_t before = 0;
  uint64_t after = 0;
};

// Largest change first. Empty unless both have an account.
std::vector<AccountChange> CompareAccounts(const analysis::Report& before,
                                           const analysis::Report& after);

}  // namespace whoholds::report
