// Disjoint ranges, each with a value that describes its first byte.
#pragma once

#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "platform/range.h"

namespace whoholds::tracker {

// `Value::Advanced(n)` gives the value n bytes further on. Neighbours that continue each other are
// kept as one range.
template <typename Value>
class IntervalMap {
 public:
  struct Item {
    Range range;
    Value value;
  };

  bool empty() const { return items_.empty(); }
  size_t size() const { return items_.size(); }

  // The whole item around a point, or null. It is valid until the next change.
  const Item* Find(uint64_t point) const {
    const auto it = items_.upper_bound(point);
    return it != items_.end() && it->second.range.Contains(point) ? &it->second : nullptr;
  }

  // The last item that ends at or before the point, or null.
  const Item* Before(uint64_t point) const {
    const auto it = items_.upper_bound(point);
    return it == items_.begin() ? nullptr : &std::prev(it)->second;
  }

  // The parts that lie in the range, in order.
  std::vector<Item> In(Range range) const {
    std::vector<Item> parts;
    if (range.empty()) return parts;
    for (auto it = items_.upper_bound(range.begin);
         it != items_.end() && it->second.range.begin < range.end; ++it) {
      parts.push_back(Part(it->second, range));
    }
    return parts;
  }

  void Erase(Range range) {
    if (range.empty()) return;
    for (auto it = items_.upper_bound(range.begin);
         it != items_.end() && it->second.range.begin < range.end;
         it = items_.upper_bound(range.begin)) {
      const Item item = it->second;
      items_.erase(it);
      if (item.range.begin < range.begin) Put(Part(item, {item.range.begin, range.begin}));
      if (item.range.end > range.end) Put(Part(item, {range.end, item.range.end}));
    }
  }

  void Assign(Range range, Value value) {
    if (range.empty()) return;
    Erase(range);
    if (const Item* next = Find(range.end); next && value.Advanced(range.size()) == next->value) {
      range.end = next->range.end;
    }
    if (const Item* last = Before(range.begin); last && last->range.end == range.begin &&
                                                last->value.Advanced(last->range.size()) == value) {
      const uint64_t key = range.begin;
      range.begin = last->range.begin;
      value = last->value;
      items_.erase(key);
    }
    Put({range, value});
  }

  // Assigns only to the parts of the range that have no value.
  void Fill(Range range, Value value) {
    uint64_t at = range.begin;
    for (const Item& taken : In(range)) {
      Assign({at, taken.range.begin}, value.Advanced(at - range.begin));
      at = taken.range.end;
    }
    Assign({at, range.end}, value.Advanced(at - range.begin));
  }

 private:
  static Item Part(const Item& item, Range range) {
    const Range part = item.range.Clip(range);
    return {part, item.value.Advanced(part.begin - item.range.begin)};
  }

  void Put(const Item& item) { items_.insert_or_assign(item.range.end, item); }

  absl::btree_map<uint64_t, Item> items_;  // By the end of the range.
};

}  // namespace whoholds::tracker
