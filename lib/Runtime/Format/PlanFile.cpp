//===- PlanFile.cpp - The container around a plan -------------------------===//

#include "trt/Runtime/PlanFile.h"

#include "Verifier.h"
#include "trt/Runtime/Support.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <bit>
#include <cstdlib>
#include <cstring>
#include <string_view>

using namespace trt;
using namespace trt::plan;
using trt::runtime::fail;

static_assert(std::endian::native == std::endian::little);

namespace {

constexpr std::string_view kMagic = "TRT-PLAN";

/// The table's size includes the padding that aligns the weights, so that every
/// byte after the header is under a checksum.
struct Header {
  char magic[kMagic.size()];
  uint64_t version;
  uint64_t tableSize, weightsSize;
  uint64_t tableChecksum, weightsChecksum;
};

class HostMemory final : public IHostMemory {
public:
  /// Unlike `new`, `calloc` takes no page before it is written.
  explicit HostMemory(size_t size)
      : bytes(std::calloc(size, 1), std::free), count(size) {
    if (!bytes)
      throw std::bad_alloc();
  }
  void *data() const noexcept override { return bytes.get(); }
  size_t size() const noexcept override { return count; }

private:
  std::unique_ptr<void, void (*)(void *)> bytes;
  size_t count;
};

} // namespace

static uint64_t checksum(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

std::unique_ptr<IHostMemory>
plan::writePlanFile(PlanT &plan, std::span<const BlobSource> blobs) try {
  Header header = {.version = kFormatVersion};
  kMagic.copy(header.magic, kMagic.size());

  plan.blobs.clear();
  for (const BlobSource &blob : blobs) {
    plan.blobs.emplace_back(blob.fill ? header.weightsSize : kStripped,
                            blob.size);
    header.weightsSize += blob.fill ? alignUp(blob.size) : 0;
  }

  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(Plan::Pack(builder, &plan));
  size_t weightsStart = alignUp(sizeof(Header) + builder.GetSize());
  header.tableSize = weightsStart - sizeof(Header);

  auto memory = std::make_unique<HostMemory>(weightsStart + header.weightsSize);
  std::span file(static_cast<std::byte *>(memory->data()), memory->size());
  std::span table = file.subspan(sizeof(Header), header.tableSize);
  std::span weights = file.subspan(weightsStart);
  std::memcpy(table.data(), builder.GetBufferPointer(), builder.GetSize());
  for (size_t i = 0; i < blobs.size(); ++i)
    if (blobs[i].fill)
      blobs[i].fill(weights.data() + plan.blobs[i].offset());

  header.tableChecksum = checksum(table);
  header.weightsChecksum = checksum(weights);
  std::memcpy(file.data(), &header, sizeof(Header));
  return memory;
} catch (const std::bad_alloc &) {
  return nullptr;
}

/// Says what a file is that is no plan.
static const char *describeOtherFile(std::string_view file) {
  if (file.empty())
    return "it is an empty file";
  if (file.starts_with("version https://git-lfs"))
    return "it is a Git LFS pointer; fetch the file with 'git lfs pull'";
  // ultralytics puts JSON and its length in front of an engine.
  if (file.starts_with("ftrt") || file.starts_with("ptrt") ||
      (file.size() > 4 && file.substr(4).starts_with("{\"")))
    return "it is an engine of NVIDIA's TensorRT; build the model again";
  return "it does not start with \"TRT-PLAN\"; compile a model to get a plan";
}

static Header readHeader(std::span<const std::byte> file) {
  std::string_view text(reinterpret_cast<const char *>(file.data()),
                        file.size());
  if (text.empty() || !kMagic.starts_with(text.substr(0, kMagic.size())))
    fail("this is not a trt plan: ", describeOtherFile(text));
  if (file.size() < sizeof(Header))
    fail("the plan is truncated: its header takes ", sizeof(Header),
         " bytes, got ", file.size());

  Header header;
  std::memcpy(&header, file.data(), sizeof(Header));
  if (header.version > kFormatVersion)
    fail("the plan has format version ", header.version,
         ", which is newer than this runtime's ", kFormatVersion);

  uint64_t size;
  if (header.version == 0 || header.tableSize >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      __builtin_add_overflow(sizeof(Header) + header.tableSize,
                             header.weightsSize, &size))
    fail("the plan is damaged: its header is invalid");
  if (file.size() != size)
    fail("the plan is ", file.size() < size ? "truncated" : "damaged",
         ": expected ", size, " bytes, got ", file.size());
  return header;
}

PlanFile::PlanFile(std::span<const std::byte> file) {
  Header header = readHeader(file);
  std::span tableBytes = file.subspan(sizeof(Header), header.tableSize);
  if (checksum(tableBytes) != header.tableChecksum)
    fail("the plan is damaged: its program does not match its checksum");
  if (checksum(file.last(header.weightsSize)) != header.weightsChecksum)
    fail("the plan is damaged: its weights do not match their checksum");

  const auto *start = reinterpret_cast<const uint8_t *>(tableBytes.data());
  table.assign(start, start + tableBytes.size());
  // The default limits are too tight for large networks and nested regions.
  flatbuffers::Verifier verifier(table.data(), table.size(), /*depth=*/256,
                                 /*tables=*/1u << 28);
  if (!VerifyPlanBuffer(verifier))
    fail("the plan is invalid: its FlatBuffer is malformed");
  verifyPlan(getPlan(), header.weightsSize);
}

std::span<const std::byte> PlanFile::getBlob(std::span<const std::byte> file,
                                             uint32_t index) const {
  const Blob &blob = *getPlan().blobs()->Get(index);
  if (blob.offset() == kStripped)
    return {};
  return file.subspan(sizeof(Header) + table.size() + blob.offset(),
                      blob.size());
}
