# A tool's executable has only the file of its own name. The rest of its folder
# joins the compiler library, so that all tools share one copy of LLVM.
foreach(tool IN ITEMS trt-exec trt-lsp-server trt-opt trt-translate)
  file(GLOB sources CONFIGURE_DEPENDS ${tool}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/${tool}\\.cpp$")
  target_sources(TRTTools PRIVATE ${sources})

  add_executable(${tool} ${tool}/${tool}.cpp)
  target_link_libraries(${tool} PRIVATE trt::compiler)
  set_target_properties(${tool} PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
  install(TARGETS ${tool} RUNTIME DESTINATION bin)
endforeach()
