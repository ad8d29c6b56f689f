trt_tablegen(PlanOps.td
  PlanDialect.h.inc "-gen-dialect-decls -dialect=plan"
  PlanDialect.cpp.inc "-gen-dialect-defs -dialect=plan"
  PlanTypes.h.inc "-gen-typedef-decls -typedefs-dialect=plan"
  PlanTypes.cpp.inc "-gen-typedef-defs -typedefs-dialect=plan"
  PlanOps.h.inc -gen-op-decls
  PlanOps.cpp.inc -gen-op-defs)
