trt_tablegen(TRTOps.td
  TRTDialect.h.inc -gen-dialect-decls  TRTDialect.cpp.inc -gen-dialect-defs
  TRTEnums.h.inc -gen-enum-decls  TRTEnums.cpp.inc -gen-enum-defs
  TRTAttributes.h.inc -gen-attrdef-decls  TRTAttributes.cpp.inc -gen-attrdef-defs
  TRTOps.h.inc -gen-op-decls  TRTOps.cpp.inc -gen-op-defs)
trt_tablegen(TRTInterfaces.td
  TRTInterfaces.h.inc -gen-op-interface-decls
  TRTInterfaces.cpp.inc -gen-op-interface-defs)
