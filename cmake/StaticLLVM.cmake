# Debian's MLIR targets link libLLVM.so, which would clash with another LLVM in
# the same process, such as Triton's. Link the static components instead.
llvm_map_components_to_libnames(TRT_LLVM_LIBRARIES
  NVPTX native orcjit passes linker irreader)
get_directory_property(imported_targets IMPORTED_TARGETS)
foreach(target IN LISTS imported_targets)
  get_target_property(libraries ${target} INTERFACE_LINK_LIBRARIES)
  if("LLVM" IN_LIST libraries)
    list(REMOVE_ITEM libraries LLVM)
    list(APPEND libraries ${TRT_LLVM_LIBRARIES})
    set_target_properties(${target} PROPERTIES
      INTERFACE_LINK_LIBRARIES "${libraries}")
  endif()
endforeach()
