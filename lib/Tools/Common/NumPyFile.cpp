//===- NumPyFile.cpp - Reading and writing .npy files ---------------------===//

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

/// A code is a type's kind and its bytes. The floats that `ml_dtypes` adds are
/// saved as opaque bytes, so their files do not say which type they hold.
constexpr NumPyType kTypes[] = {{DataType::kFLOAT, "f4", "float32"},
                                {DataType::kHALF, "f2", "float16"},
                                {DataType::kDOUBLE, "f8", "float64"},
                                {DataType::kBOOL, "b1", "bool"},
                                {DataType::kINT8, "i1", "int8"},
                                {DataType::kUINT8, "u1", "uint8"},
                                {DataType::kINT16, "i2", "int16"},
                                {DataType::kUINT16, "u2", "uint16"},
                                {DataType::kINT32, "i4", "int32"},
                                {DataType::kUINT32, "u4", "uint32"},
                                {DataType::kINT64, "i8", "int64"},
                                {DataType::kUINT64, "u8", "uint64"},
                                {DataType::kBF16, "V2", "bfloat16"},
                                {DataType::kFP8, "V1", "float8_e4m3fn"}};

static const NumPyType &findType(StringRef path, DataType type) {
  const NumPyType *found = std::ranges::find(kTypes, type, &NumPyType::type);
  if (found == std::end(kTypes))
    fail("a .npy file cannot hold the type of the tensor for '", path.str(),
         "'; use a file of raw bytes");
  return *found;
}

static void checkType(StringRef path, StringRef code, DataType type) {
  const NumPyType &expected = findType(path, type);
  const NumPyType *actual = std::ranges::find(kTypes, code, &NumPyType::code);
  if (actual != &expected)
    fail("'", path.str(), "' holds ",
         (actual == std::end(kTypes) ? code : actual->name).str(),
         ", but its input is ", expected.name.str());
}

/// `data` has the first axis innermost.
static void copyFromFortranOrder(StringRef data, HostTensor &tensor) {
  size_t width = getBitWidth(tensor.type) / 8, count = data.size() / width;
  for (size_t source = 0; source < count; ++source) {
    size_t target = 0, rest = source;
    for (int64_t size : tensor.shape) {
      target = target * size + rest % size;
      rest /= size;
    }
    llvm::copy(data.substr(source * width, width),
               &tensor.bytes[target * width]);
  }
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
  checkType(path, getField("'descr': *'[<>|=]?([^']*)'"), type);
  bool isBigEndian = getField("'descr': *'(.)") == ">";
  bool isFortran = getField("'fortran_order': *(True|False)") == "True";
  Shape shape;
  for (StringRef size : llvm::split(getField("'shape': *\\(([^)]*)\\)"), ','))
    if (!size.trim().empty())
      expect(!size.trim().getAsInteger(10, shape.emplace_back()));
  expect(shape.size() <= Dims::MAX_DIMS);
  if (size_t size = runtime::getByteSize(type, shape); size != data.size())
    fail("'", path.str(), "' of shape ", runtime::toString(shape), " needs ",
         size, " bytes of data, but has ", data.size());

  HostTensor tensor(path.str(), type, shape);
  if (isFortran)
    copyFromFortranOrder(data, tensor);
  else
    llvm::copy(data, tensor.bytes.begin());
  size_t width = getBitWidth(type) / 8;
  for (auto element = tensor.bytes.begin();
       isBigEndian && element != tensor.bytes.end(); element += width)
    std::reverse(element, element + width);
  return tensor;
}

void tools::writeNumPyFile(StringRef path, const HostTensor &tensor) {
  std::string header =
      runtime::concat("{'descr': '<", findType(path, tensor.type).code.str(),
                      "', 'fortran_order': False, 'shape': (");
  for (int64_t size : tensor.shape)
    header += runtime::concat(size, ",");
  header += ")}";
  // The header ends in a newline, where the data is aligned.
  constexpr size_t kPrefix = 10, kAlignment = 64;
  header.resize(
      llvm::alignTo(kPrefix + header.size() + 1, kAlignment) - kPrefix, ' ');
  header.back() = '\n';
  writeFile(path, [&](llvm::raw_ostream &stream) {
    stream << "\x93NUMPY\x01" << '\0' << char(header.size())
           << char(header.size() >> 8) << header;
    stream.write(tensor.bytes.data(), tensor.bytes.size());
  });
}
