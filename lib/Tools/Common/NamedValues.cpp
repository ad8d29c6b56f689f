//===- NamedValues.cpp - Flags that are lists of name:value ---------------===//

#include "NamedValues.h"

#include "llvm/ADT/StringExtras.h"

using namespace trt;
using namespace trt::tools;

static bool matches(StringRef pattern, StringRef name) {
  if (!pattern.contains('*'))
    return pattern == name;
  auto [prefix, suffix] = pattern.split('*');
  return name.consume_front(prefix) && name.ends_with(suffix);
}

void NamedValues::checkNames(llvm::ArrayRef<std::string> names,
                             StringRef what) const {
  constexpr size_t kMaxListed = 20;
  for (StringRef pattern : llvm::make_first_range(items))
    if (llvm::none_of(names,
                      [&](StringRef name) { return matches(pattern, name); }))
      fail("--", flag.str(), " names '", pattern.str(), "', but the ",
           what.str(), " are ", llvm::join(names.take_front(kMaxListed), ", "),
           names.size() > kMaxListed ? ", ..." : "");
}

std::optional<StringRef> NamedValues::lookup(StringRef name) const {
  std::optional<StringRef> wildcardValue;
  for (auto [pattern, value] : llvm::reverse(items)) {
    if (pattern == name)
      return value;
    if (!wildcardValue && matches(pattern, name))
      wildcardValue = value;
  }
  return wildcardValue;
}

std::optional<Shape> NamedValues::lookupShape(StringRef name) const {
  std::optional<StringRef> text = lookup(name);
  if (!text)
    return std::nullopt;
  Shape shape;
  std::string lower = text->lower();
  if (lower == "scalar")
    return shape;
  for (StringRef size : llvm::split(lower, 'x'))
    if (size.trim().getAsInteger(10, shape.emplace_back()))
      fail("--", flag.str(), " expects a shape such as 1x3x224x224, got '",
           text->str(), "'");
  return shape;
}

NamedValuesFlag::NamedValuesFlag(StringRef name, StringRef value,
                                 StringRef help, cl::cat category)
    : lists(name, cl::value_desc(value), cl::desc(help), category) {}

/// Splits the first name and value off `list`. The value is empty if it lacks,
/// and `blank` if only its colon is there.
static std::pair<StringRef, StringRef> takeItem(StringRef &list,
                                                StringRef blank) {
  // Names such as "input:0" have colons of their own, and quoted ones may have
  // commas.
  bool isQuoted = list.starts_with('\'') || list.starts_with('"');
  size_t quote = isQuoted ? list.find(list.front(), 1) : 0;
  StringRef item = list.take_front(list.find(',', quote));
  list = list.substr(item.size() + 1).ltrim();
  bool isBlank = item.rtrim().ends_with(':');
  if (!isQuoted) {
    auto [name, value] = item.rsplit(':');
    return {name.trim(), isBlank ? blank : value.trim()};
  }
  StringRef value = item.substr(quote).substr(1).ltrim();
  if (!value.consume_front(":"))
    return {item.slice(1, quote), ""};
  return {item.slice(1, quote), isBlank ? blank : value.trim()};
}

NamedValues NamedValuesFlag::parse(unsigned begin, unsigned end) const {
  NamedValues values{lists.ArgStr};
  for (auto [index, text] : llvm::enumerate(lists)) {
    if (lists.getPosition(index) < begin || lists.getPosition(index) >= end)
      continue;
    StringRef list = StringRef(text).ltrim();
    do {
      if (values.items.emplace_back(takeItem(list, blank)).second.empty())
        fail("--", lists.ArgStr.str(), " expects ", lists.ValueStr.str(),
             ", or several joined by commas, got '", text, "'");
    } while (!list.empty());
  }
  return values;
}
