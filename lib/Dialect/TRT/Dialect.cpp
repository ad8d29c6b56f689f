//===- Dialect.cpp - The trt dialect and its generated code ---------------===//

#include "Syntax.h"
#include "trt/Dialect/TRT/TRT.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::trt;

#include "trt/Dialect/TRT/TRTDialect.cpp.inc"
#include "trt/Dialect/TRT/TRTEnums.cpp.inc"
#include "trt/Dialect/TRT/TRTInterfaces.cpp.inc"

/// Owns a vector, because the context's arena would not destroy the Dims.
struct trt::detail::ShapeAttrStorage : AttributeStorage {
  using KeyTy = ArrayRef<Dim>;
  explicit ShapeAttrStorage(KeyTy key) : dims(key) {}
  bool operator==(KeyTy key) const { return key == KeyTy(dims); }
  static ShapeAttrStorage *construct(AttributeStorageAllocator &allocator,
                                     KeyTy key) {
    return new (allocator.allocate<ShapeAttrStorage>()) ShapeAttrStorage(key);
  }

  Dims dims;
};

ArrayRef<Dim> ShapeAttr::getDims() const { return getImpl()->dims; }

#define GET_ATTRDEF_CLASSES
#include "trt/Dialect/TRT/TRTAttributes.cpp.inc"

#define GET_OP_CLASSES
#include "trt/Dialect/TRT/TRTOps.cpp.inc"

void TRTDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "trt/Dialect/TRT/TRTAttributes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "trt/Dialect/TRT/TRTOps.cpp.inc"
      >();
}

Operation *TRTDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                           Type type, Location location) {
  auto elements = dyn_cast<ElementsAttr>(value);
  if (!elements || elements.getType() != type)
    return nullptr;
  return ConstantOp::create(builder, location, elements);
}
