//===- Verifier.cpp - Checks of a plan's contents -------------------------===//

#include "Verifier.h"

#include "trt/Runtime/PlanFile.h"
#include "trt/Runtime/Support.h"

#include <set>

using namespace trt;
using namespace trt::plan;
using flatbuffers::Offset;
using flatbuffers::Table;
using flatbuffers::TypeTable;
using flatbuffers::Vector;

template <typename... Parts>
static void require(bool condition, const Parts &...message) {
  if (!condition)
    runtime::fail("the plan is invalid: ", message...);
}

static void requireIndex(const char *what, uint32_t index, size_t count) {
  require(index < count, "it uses ", what, " ", index, " of ", count);
}

template <typename... Parts>
static void requireKnown(bool isKnown, const Parts &...what) {
  if (!isKnown)
    runtime::fail("the plan has ", what...,
                  " that this runtime does not know; it needs a newer one");
}

template <typename T>
static size_t sizeOf(const Vector<T> *list) {
  return list ? list->size() : 0;
}

namespace {

class ProgramVerifier {
public:
  ProgramVerifier(const Plan &plan, const Program &program)
      : plan(plan), program(program) {}

  void verify() {
    // Far beyond any network, but a bound on what a file can have allocated.
    constexpr uint32_t kMaxRegisters = 1 << 24;
    require(program.scalar_count() <= kMaxRegisters &&
                program.buffer_count() <= kMaxRegisters,
            "it has too many registers");
    for (uint32_t blob : *program.weights())
      requireIndex("blob", blob, sizeOf(plan.blobs()));
    for (const Kernel *kernel : *program.kernels())
      require(kernel->code()->size() && kernel->threads() && kernel->cluster(),
              "kernel '", kernel->name()->str(), "' is empty");
    verify(program.body());
    if (const Refit *refit = program.refit())
      verify(*refit);
    for (size_t i = 0; i < sizeOf(program.caches()); ++i)
      verify(*program.caches()->Get(i));
  }

private:
  void verify(const Cache &cache) {
    requireIndex("input", cache.input(), plan.inputs()->size());
    requireIndex("output", cache.output(), plan.outputs()->size());
    for (const Tensor *tensor : {plan.inputs()->Get(cache.input()),
                                 plan.outputs()->Get(cache.output())}) {
      requireIndex("axis", cache.axis(), tensor->shape()->size());
      require(!tensor->is_debug(), "a debug tensor is a cache");
    }
  }

  void verify(const Refit &refit) {
    requireIndex("blob", refit.plan(), sizeOf(plan.blobs()));
    for (uint32_t blob : *refit.targets())
      requireIndex("blob", blob, sizeOf(plan.blobs()));
  }

  void scalars(std::initializer_list<uint32_t> registers) {
    for (uint32_t index : registers)
      requireIndex("scalar register", index, program.scalar_count());
  }
  void buffers(std::initializer_list<uint32_t> registers) {
    for (uint32_t index : registers)
      requireIndex("buffer register", index, program.buffer_count());
  }
  void scalarList(const Vector<uint32_t> *registers) {
    for (size_t i = 0; i < sizeOf(registers); ++i)
      scalars({registers->Get(i)});
  }
  void bufferList(const Vector<uint32_t> *registers) {
    for (uint32_t index : *registers)
      buffers({index});
  }

  template <typename Binding>
  void verifyBinding(const char *what, const Binding &op,
                     const Vector<Offset<Tensor>> &tensors) {
    buffers({op.buffer()});
    scalarList(op.sizes());
    requireIndex(what, op.index(), tensors.size());
    require(op.sizes()->size() == tensors[op.index()]->shape()->size(),
            "it binds ", what, " ", op.index(), " with the wrong rank");
  }

  void verify(const TensorMapArgument &map) {
    require(program.target()->str() != "host",
            "a host kernel has a tensor map");
    buffers({map.buffer()});
    scalars({map.offset()});
    scalarList(map.sizes());
    scalarList(map.strides());
    using enum ElementType;
    requireKnown(std::set{U8, F16, BF16, F32}.contains(map.type()),
                 "a type of tensor map");
    requireKnown(std::set{0u, 32u, 64u, 128u}.contains(map.swizzle_bytes()),
                 "a swizzle");
    size_t rank = map.sizes()->size();
    size_t corners = sizeOf(map.lower_corner());
    require(rank >= 1 && rank <= 5 && map.strides()->size() == rank - 1 &&
                map.element_strides()->size() == rank &&
                map.box()->size() == (corners ? 2 : rank) &&
                sizeOf(map.upper_corner()) == corners &&
                (corners == 0 || corners + 2 == rank),
            "the lists of a tensor map do not match its rank of ", rank);
  }

  template <typename Work>
  void verifyLayer(const Work &op, bool needsOperands) {
    requireIndex("layer", op.layer(), program.layers()->size());
    const Layer &layer = *program.layers()->Get(op.layer());
    scalars({layer.flops(), layer.bytes()});
    bufferList(op.reads());
    bufferList(op.writes());
    size_t count = sizeOf(layer.operands());
    require((!count && !needsOperands) ||
                count == op.reads()->size() + op.writes()->size(),
            "a layer does not describe each operand of its launch");
    for (size_t i = 0; i < count; ++i)
      scalarList(layer.operands()->Get(i)->sizes());
  }

  void verify(const Call &op) {
    require(!deviceDepth,
            "it calls a plugin in a body that the device decides");
    requireIndex("plugin", op.plugin(), sizeOf(program.plugins()));
    verifyLayer(op, /*needsOperands=*/true);
  }

  void verify(const Launch &op) {
    requireIndex("kernel", op.kernel(), program.kernels()->size());
    scalars({op.blocks()});
    verifyLayer(op, /*needsOperands=*/false);
    for (const Argument *argument : *op.arguments()) {
      if (const auto *pointer = argument->value_as_PointerArgument())
        buffers({pointer->buffer()});
      else if (const auto *scalar = argument->value_as_ScalarArgument())
        scalars({scalar->value()});
      else if (const auto *map = argument->value_as_TensorMapArgument())
        verify(*map);
      else if (argument->value_as_ErrorWordArgument())
        require(sizeOf(program.faults()),
                "a kernel has the error word, but no fault has a message");
      else
        requireKnown(false, "a kind of argument");
    }
  }

  void verify(const Instruction &instruction) {
    if (const auto *op = instruction.operation_as_Constant()) {
      scalars({op->result()});
    } else if (const auto *op = instruction.operation_as_Arithmetic()) {
      scalars({op->result(), op->lhs(), op->rhs()});
    } else if (const auto *op = instruction.operation_as_Move()) {
      scalars({op->result(), op->source()});
    } else if (const auto *op = instruction.operation_as_Assert()) {
      scalars({op->condition()});
      scalarList(op->values());
    } else if (const auto *op = instruction.operation_as_ReadBack()) {
      require(!deviceDepth, "it reads back in a body that the device decides");
      buffers({op->buffer()});
      scalarList(op->results());
    } else if (const auto *op = instruction.operation_as_CacheLayout()) {
      scalars({op->past_capacity(), op->present_capacity(), op->is_in_place()});
    } else if (const auto *op = instruction.operation_as_CanLaunch()) {
      scalars({op->result()});
      requireIndex("kernel", op->kernel(), program.kernels()->size());
    } else if (const auto *op = instruction.operation_as_Input()) {
      verifyBinding("input", *op, *plan.inputs());
    } else if (const auto *op = instruction.operation_as_Output()) {
      verifyBinding("output", *op, *plan.outputs());
    } else if (const auto *op = instruction.operation_as_Weight()) {
      buffers({op->buffer()});
      requireIndex("weight slot", op->slot(), program.weights()->size());
    } else if (const auto *op = instruction.operation_as_Allocate()) {
      buffers({op->buffer()});
      scalars({op->bytes()});
    } else if (const auto *op = instruction.operation_as_Alias()) {
      buffers({op->buffer(), op->source()});
      scalars({op->offset()});
    } else if (const auto *op = instruction.operation_as_Release()) {
      buffers({op->buffer()});
    } else if (const auto *op = instruction.operation_as_Copy()) {
      buffers({op->target(), op->source()});
      scalars({op->bytes()});
    } else if (const auto *op = instruction.operation_as_Launch()) {
      verify(*op);
    } else if (const auto *op = instruction.operation_as_Call()) {
      verify(*op);
    } else if (const auto *op = instruction.operation_as_Draw()) {
      buffers({op->buffer()});
      requireIndex("generator", op->generator(), sizeOf(program.generators()));
    } else if (const auto *op = instruction.operation_as_If()) {
      scalars({op->condition()});
      verify(op->then_body());
      verify(op->else_body());
    } else if (const auto *op = instruction.operation_as_While()) {
      scalars({op->condition()});
      verify(op->head());
      verify(op->body());
    } else if (const auto *op = instruction.operation_as_DeviceIf()) {
      buffers({op->condition()});
      verifyOnDevice(op->then_body());
      verifyOnDevice(op->else_body());
    } else if (const auto *op = instruction.operation_as_DeviceWhile()) {
      buffers({op->condition()});
      verifyOnDevice(op->body());
    } else {
      requireKnown(false, "an instruction");
    }
  }

  void verify(const Vector<Offset<Instruction>> *body) {
    for (size_t i = 0; i < sizeOf(body); ++i)
      verify(*body->Get(i));
  }

  void verifyOnDevice(const Vector<Offset<Instruction>> *body) {
    ++deviceDepth;
    verify(body);
    --deviceDepth;
  }

  const Plan &plan;
  const Program &program;
  int deviceDepth = 0;
};

} // namespace

static void verifyTensors(const Plan &plan) {
  std::set<std::string> names;
  bool isPastOutputs = false;
  for (const auto *tensors : {plan.inputs(), plan.outputs()}) {
    for (const Tensor *tensor : *tensors) {
      // Callers name tensors by C strings.
      std::string name = tensor->name()->c_str();
      require(tensor->is_debug() || names.insert(name).second,
              "two of its inputs and outputs are named '", name, "'");
      require(tensor->is_debug() ? tensors == plan.outputs() : !isPastOutputs,
              "its debug tensors are not its last outputs");
      isPastOutputs = tensor->is_debug();
      auto format = TensorFormat(tensor->format());
      auto layout = runtime::getChannelLayout(format);
      requireKnown(layout || format == TensorFormat::kLINEAR, "a format");
      require(!layout || int32_t(tensor->shape()->size()) > layout->spatialRank,
              "'", name, "' has too few dimensions for its format");
      require(tensor->shape()->size() <= Dims::MAX_DIMS, "'", name,
              "' has more than ", Dims::MAX_DIMS, " dimensions");
      for (int64_t size : *tensor->shape())
        require(size >= -1, "'", name, "' has a size of ", size);
    }
  }
}

static void verifyProfile(const Plan &plan, const Profile &profile) {
  require(profile.ranges()->size() == plan.inputs()->size(),
          "a profile does not have one range for each input");
  for (size_t i = 0; i < plan.inputs()->size(); ++i) {
    const ShapeRange &range = *profile.ranges()->Get(i);
    const Tensor &input = *plan.inputs()->Get(i);
    auto suits = [](int64_t size, int64_t declared) {
      return declared < 0 || size == declared;
    };
    for (const auto *shape : {range.min(), range.opt(), range.max()})
      require(std::equal(shape->begin(), shape->end(), input.shape()->begin(),
                         input.shape()->end(), suits),
              "a profile of '", input.name()->str(), "' has the wrong shape");

    size_t count =
        sizeOf(plan.profiles()->Get(0)->ranges()->Get(i)->min_values());
    for (const auto *values :
         {range.min_values(), range.opt_values(), range.max_values()})
      require(sizeOf(values) == count, "a profile of '", input.name()->str(),
              "' has the wrong number of values");
    require(!count ||
                ((input.type() == ElementType::I32 ||
                  input.type() == ElementType::I64) &&
                 runtime::getByteSize(DataType::kINT8,
                                      runtime::Shape(input.shape()->begin(),
                                                     input.shape()->end())) ==
                     int64_t(count)),
            "'", input.name()->str(), "' cannot be a shape input");
  }
}

/// Checks what FlatBuffers' own verifier lets pass: the fields and enumerators
/// of a later schema, and lists of 64-bit numbers that are aligned to 4 bytes
/// only. `name` is that of the field that holds `table`.
static void verifyFields(const Table &table, const TypeTable &type,
                         const char *name) {
  using namespace flatbuffers;
  for (size_t slot = FieldIndexToOffset(type.num_elems),
              end = ReadScalar<voffset_t>(table.GetVTable());
       slot < end; slot += sizeof(voffset_t))
    requireKnown(!table.CheckField(slot), "a field in its '", name, "'");

  auto findType = [](const TypeTable &owner, size_t index) {
    int reference = owner.type_codes[index].sequence_ref;
    return reference < 0 ? nullptr : owner.type_refs[reference]();
  };
  for (size_t i = 0; i < type.num_elems; ++i) {
    voffset_t slot = FieldIndexToOffset(i);
    if (!table.CheckField(slot))
      continue;
    TypeCode code = type.type_codes[i];
    const TypeTable *inner = findType(type, i);
    if (code.is_repeating && inner && inner->st == ST_TABLE) {
      for (const Table *item :
           *table.GetPointer<const Vector<Offset<Table>> *>(slot))
        verifyFields(*item, *inner, type.names[i]);
    } else if (code.is_repeating && inner && inner->st == ST_ENUM) {
      for (uint8_t value : *table.GetPointer<const Vector<uint8_t> *>(slot))
        requireKnown(value < inner->num_elems, "a value of '", type.names[i],
                     "'");
    } else if (code.is_repeating) {
      const auto *list = table.GetPointer<const VectorOfAny *>(slot);
      bool isWide =
          inner || code.base_type == ET_LONG || code.base_type == ET_ULONG;
      require(!isWide || !list->size() || uintptr_t(list->Data()) % 8 == 0,
              "a list of 64-bit numbers is misaligned");
    } else if (inner && code.base_type != ET_SEQUENCE) {
      // Every enumeration is a byte that counts from 0.
      requireKnown(table.GetField<uint8_t>(slot, 0) < inner->num_elems,
                   "a value of '", type.names[i], "'");
    } else if (inner) {
      // The field before a union tells which member it holds.
      if (inner->st == ST_UNION)
        inner = findType(*inner,
                         table.GetField<uint8_t>(FieldIndexToOffset(i - 1), 0));
      if (inner)
        verifyFields(*table.GetPointer<const Table *>(slot), *inner,
                     type.names[i]);
    }
  }
}

void plan::verifyPlan(const Plan &plan, uint64_t weightsSize) {
  verifyFields(reinterpret_cast<const Table &>(plan), *PlanTypeTable(), "plan");
  verifyTensors(plan);
  require(plan.profiles()->size(), "it has no profile");
  for (const Profile *profile : *plan.profiles())
    verifyProfile(plan, *profile);
  std::set<uint32_t> refitted;
  for (const Program *program : *plan.programs())
    if (const Refit *refit = program->refit())
      refitted.insert(refit->targets()->begin(), refit->targets()->end());
  for (size_t i = 0; i < sizeOf(plan.blobs()); ++i) {
    const Blob &blob = *plan.blobs()->Get(i);
    require(blob.offset() == kStripped
                ? refitted.contains(i) && blob.size() < uint64_t(1) << 48
                : blob.offset() <= weightsSize &&
                      blob.size() <= weightsSize - blob.offset(),
            "blob ", i, " lies outside the weights");
  }
  require(plan.programs()->size(), "it has no program");
  for (const Program *program : *plan.programs())
    ProgramVerifier(plan, *program).verify();
}
