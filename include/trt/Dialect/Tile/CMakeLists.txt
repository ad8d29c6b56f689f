trt_tablegen(TileOps.td
  TileDialect.h.inc "-gen-dialect-decls -dialect=tile"
  TileDialect.cpp.inc "-gen-dialect-defs -dialect=tile"
  TileAttributes.h.inc "-gen-attrdef-decls -attrdefs-dialect=tile"
  TileAttributes.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=tile"
  TileTypes.h.inc "-gen-typedef-decls -typedefs-dialect=tile"
  TileTypes.cpp.inc "-gen-typedef-defs -typedefs-dialect=tile"
  TileOps.h.inc -gen-op-decls
  TileOps.cpp.inc -gen-op-defs)
