# Lays the package out in <build>/python/trt, and installs it for the wheel with
# the libraries and the tools inside.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/trt)
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS trt/*.py trt/py.typed)
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)

nanobind_add_module(_trt STABLE_ABI NB_SUPPRESS_WARNINGS
  extension/Builder.cpp
  extension/Memory.cpp
  extension/Module.cpp
  extension/Network.cpp
  extension/Runtime.cpp)
target_link_libraries(_trt PRIVATE trt::compiler)
set_target_properties(_trt PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib)

nanobind_add_stub(TRTPythonStub MODULE _trt OUTPUT ${package}/_trt.pyi
  PYTHON_PATH ${package} DEPENDS _trt INCLUDE_PRIVATE
  PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/stub.patterns)

install(FILES ${sources} ${package}/_trt.pyi DESTINATION trt)
install(TARGETS _trt LIBRARY DESTINATION trt)
install(TARGETS trt_compiler trt_runtime trt-exec trt-opt trt-translate
  LIBRARY DESTINATION trt/lib RUNTIME DESTINATION trt/bin)
install(FILES
  ${PROJECT_SOURCE_DIR}/include/trt/Builder.h
  ${PROJECT_SOURCE_DIR}/include/trt/Network.h
  ${PROJECT_SOURCE_DIR}/include/trt/Parser.h
  ${PROJECT_SOURCE_DIR}/include/trt/Runtime.h
  DESTINATION trt/include/trt)
