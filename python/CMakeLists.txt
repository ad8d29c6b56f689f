# Lays the package out in <build>/python/trt, and installs it for the wheel.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/trt)
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS trt/[a-z]* trt/_[a-z]* trt/__init__.py)
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${package}/lib SYMBOLIC)

file(GLOB bindings CONFIGURE_DEPENDS extension/*.cpp)
nanobind_add_module(_trt STABLE_ABI NB_SUPPRESS_WARNINGS ${bindings})
target_link_libraries(_trt PRIVATE trt::compiler)
set_target_properties(_trt PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib)

nanobind_add_stub(TRTPythonStub MODULE _trt OUTPUT ${package}/_trt.pyi
  PYTHON_PATH ${package} DEPENDS _trt INCLUDE_PRIVATE
  PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/stub.patterns)

if(SKBUILD)
  install(DIRECTORY trt/ DESTINATION . USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
  install(FILES ${package}/_trt.pyi DESTINATION .)
  install(TARGETS _trt LIBRARY DESTINATION .)
else()
  # What pip would write, by which torch.compile finds the backend.
  set(metadata ${CMAKE_CURRENT_BINARY_DIR}/trt_mlir-${PROJECT_VERSION}.dist-info)
  file(CONFIGURE OUTPUT ${metadata}/METADATA
    CONTENT "Metadata-Version: 2.1\nName: trt-mlir\nVersion: ${PROJECT_VERSION}\n")
  file(CONFIGURE OUTPUT ${metadata}/entry_points.txt
    CONTENT "[torch_dynamo_backends]\ntrt = trt._dynamo:backend\n")
endif()
