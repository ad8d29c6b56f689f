//===- NumPyFile.cpp - Reading .npy files ---------------------------------===//

#include "NumPyFile.h"
#include "Tool.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/Regex.h"

using namespace trt;
using namespace trt::tools;

namespace {
struct NumPyType {
  DataType type;
  StringRef code, name;
};
} // namespace

constexpr NumPyType kTypes[] = {
    {DataType::kFLOAT, "<f4", "float32"},  {DataType::kHALF, "<f2", "float16"},
    {DataType::kDOUBLE, "<f8", "float64"}, {DataType::kBOOL, "|b1", "bool"},
    {DataType::kINT8, "|i1", "int8"},      {DataType::kUINT8, "|u1", "uint8"},
    {DataType::kINT16, "<i2", "int16"},    {DataType::kUINT16, "<u2", "uint16"},
    {DataType::kINT32, "<i4", "int32"},    {DataType::kUINT32, "<u4", "uint32"},
    {DataType::kINT64, "<i8", "int64"},    {DataType::kUINT64, "<u8", "uint64"},
    {DataType::kBF16, "<V2", "bfloat16"}};

static void checkType(StringRef path, StringRef code, DataType type) {
  std::string actual = "'" + code.str() + "'", expected = "a type NumPy lacks";
  for (const NumPyType &known : kTypes) {
    if (known.code == code)
      actual = known.name;
    if (known.type == type)
      expected = known.name;
  }
  if (actual != expected)
    fail("'", path.str(), "' holds ", actual, ", but its input is ", expected);
}

HostTensor tools::readNumPyFile(StringRef path, DataType type) {
  std::unique_ptr<llvm::MemoryBuffer> file = readFile(path);
  StringRef bytes = file->getBuffer();
  auto expect = [&](bool condition) {
    if (!condition)
      fail("'", path.str(), "' is not a .npy file");
  };
  expect(bytes.size() >= 12 && bytes.consume_front("\x93NUMPY"));
  bool isShort = bytes[0] == 1;
  size_t length = isShort ? llvm::support::endian::read16le(bytes.data() + 2)
                          : llvm::support::endian::read32le(bytes.data() + 2);
  bytes = bytes.drop_front(isShort ? 4 : 6);
  StringRef header = bytes.take_front(length), data = bytes.substr(length);

  auto getField = [&](StringRef pattern) {
    llvm::SmallVector<StringRef, 2> groups;
    expect(llvm::Regex(pattern).match(header, &groups));
    return groups[1];
  };
  checkType(path, getField("'descr': *'([^']*)'"), type);
  if (getField("'fortran_order': *(True|False)") == "True")
    fail("'", path.str(), "' is in Fortran order; save ",
         "numpy.ascontiguousarray of it");
  Shape shape;
  for (StringRef size : llvm::split(getField("'shape': *\\(([^)]*)\\)"), ','))
    if (!size.trim().empty())
      expect(!size.trim().getAsInteger(10, shape.emplace_back()));
  expect(shape.size() <= Dims::MAX_DIMS);
  if (size_t size = runtime::getByteSize(type, shape); size != data.size())
    fail("'", path.str(), "' of shape ", runtime::toString(shape), " needs ",
         size, " bytes of data, but has ", data.size());

  HostTensor tensor(path.str(), type, shape);
  llvm::copy(data, tensor.bytes.begin());
  return tensor;
}
