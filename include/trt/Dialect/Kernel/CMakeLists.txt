trt_tablegen(KernelOps.td
  KernelDialect.h.inc "-gen-dialect-decls -dialect=kernel"
  KernelDialect.cpp.inc "-gen-dialect-defs -dialect=kernel"
  KernelAttributes.h.inc "-gen-attrdef-decls -attrdefs-dialect=kernel"
  KernelAttributes.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=kernel"
  KernelOps.h.inc -gen-op-decls
  KernelOps.cpp.inc -gen-op-defs)
