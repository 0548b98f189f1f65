// Rows of the account while they are being added up. Only those that are kept get their sites,
// which takes libraries' symbols.
#pragma once

#include <map>
#include <string>
#include <tuple>

#include "absl/functional/function_ref.h"
#include "analysis/account/shares.h"

namespace whoholds::analysis {

struct Draft {
  AccountRow row;
  std::map<StackRef, uint64_t> stacks;
  std::map<std::string, uint64_t> parts;
  // Where its largest block was seen.
  const Heap* heap = nullptr;
  const HeldBlock* block = nullptr;

  void Add(StackRef stack, uint64_t bytes);
  void Merge(const Draft& other);
  // With its parts and stacks in proportion.
  void Resize(uint64_t bytes);
};

using Choice = absl::FunctionRef<bool(const AccountRow&)>;
uint64_t BytesOf(const std::vector<Draft>& rows, Choice is_chosen);

// The text tells apart rows that agree in all else, such as by their holder or line.
using DraftKey = std::tuple<Sort, Memory, Detail, HolderRole, bool, std::string, std::string>;
using Drafts = std::map<DraftKey, Draft>;

// The draft for rows like that one. It starts without bytes.
Draft& DraftFor(Drafts& drafts, const AccountRow& like, const std::string& text = "");

// Adds memory of which only the stack is known: by package if an import made it, and else by line.
void AddByLine(Run& run, const Recording& image, const Share& share, uint64_t bytes,
               Drafts& drafts);

AccountRow Finish(Run& run, const Draft& draft);
// Largest first, with the small ones folded into one for each sort.
std::vector<AccountRow> FoldAndFinish(Run& run, std::vector<Draft> rows, uint64_t total);
// The largest, as rows of the holders table.
std::vector<Holder> HoldersAmong(Run& run, const Drafts& drafts, uint64_t least, size_t most);

// `bytes` times `part` over `whole`.
uint64_t Scaled(uint64_t bytes, uint64_t part, uint64_t whole);

}  // namespace whoholds::analysis
