//===- NamedValues.h - Flags that are lists of name:value -------*- C++ -*-===//

#ifndef TRT_LIB_TOOLS_COMMON_NAMEDVALUES_H
#define TRT_LIB_TOOLS_COMMON_NAMEDVALUES_H

#include "Tool.h"

namespace trt::tools {

/// The items of a flag such as `--shapes=a:1x3,'b:0':2`. A name may hold one
/// `*`.
struct NamedValues {
  /// Throws if an item matches none of `names`, which are `what`.
  void checkNames(llvm::ArrayRef<std::string> names,
                  StringRef what = "inputs") const;

  /// The last item with this very name, else the last that matches it.
  std::optional<StringRef> lookup(StringRef name) const;

  /// Reads "1x3x224x224" or "scalar". The values of a shape input are written
  /// so too, and may be negative.
  std::optional<Shape> lookupShape(StringRef name) const;

  StringRef flag;
  std::vector<std::pair<StringRef, StringRef>> items;
};

class NamedValuesFlag {
public:
  NamedValuesFlag(StringRef name, StringRef value, StringRef help,
                  cl::cat category = getCategory());

  bool empty() const { return lists.empty(); }

  /// Reads the occurrences between two positions on the command line.
  NamedValues parse(unsigned begin = 0, unsigned end = -1) const;

protected:
  /// The value of a name that only a colon follows.
  StringRef blank;

private:
  cl::list<std::string> lists;
};

class ShapesFlag : public NamedValuesFlag {
public:
  ShapesFlag(StringRef name, StringRef help, cl::cat category = getCategory())
      : NamedValuesFlag(name, "name:1x3x224x224", help, category) {
    // trtexec also writes the shape of a scalar as nothing.
    blank = "scalar";
  }
};

} // namespace trt::tools

#endif // TRT_LIB_TOOLS_COMMON_NAMEDVALUES_H
