#include "hooks/python/classes.h"

#include <string_view>

#include "hooks/python/layouts/common.h"
#include "recording/format/holder_format.h"

namespace whoholds::hooks::python {

const Classes::Traits& Classes::Of(const Object* type) {
  constexpr size_t kLongestPackage = 64;
  if (const auto found = known_.find(type); found != known_.end()) return found->second;
  const std::string_view name = NameOfType(type);
  // A class that was written in C has its module in front of its name.
  std::string module(name.find('.') != std::string_view::npos ? name : "");
  uint8_t methods = BaseOf(type) != nullptr ? Of(BaseOf(type)).methods : 0;
  if (const Object* attributes = Member(type, offset::kTypeDict)) {
    ForEachItem(attributes, [&](const Object* key, const Object* value) {
      const std::string_view text = Is(key, kTextFamily) ? RawText(key).first : "";
      if (text == "close") methods |= recording::kClose;
      if (text == "__del__" || text == "__exit__") methods |= recording::kFinalizer;
      if (text == "reset") methods |= recording::kReset;
      if (text == "__module__" && Is(value, kTextFamily)) module = TextOf(value, kLongestPackage);
    });
  }
  return known_[type] = {module.substr(0, module.find('.')), methods};
}

}  // namespace whoholds::hooks::python
