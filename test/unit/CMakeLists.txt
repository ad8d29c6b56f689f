find_package(GTest REQUIRED)

# It has the real driver's soname, so once linked it is what dlopen finds. Its
# own folder keeps it off the search path of every other program.
add_library(TRTFakeDriver SHARED FakeDriver.cpp)
target_include_directories(TRTFakeDriver SYSTEM PUBLIC ${TRT_CUDA_INCLUDE_DIR})
set_target_properties(TRTFakeDriver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(TRTFakeNccl SHARED FakeNccl.cpp)
set_target_properties(TRTFakeNccl PROPERTIES
  OUTPUT_NAME nccl SOVERSION 2 CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(TRTRuntimeTests
  CollectiveTest.cpp
  CompatibilityTest.cpp
  ContextTest.cpp
  ExecutionTest.cpp
  FaultTest.cpp
  Fixture.cpp
  ForkTest.cpp
  GraphTest.cpp
  LoadingTest.cpp
  RandomTest.cpp
  StreamingTest.cpp
  ThreadTest.cpp)
target_link_libraries(TRTRuntimeTests
  PRIVATE trt::runtime TRTFakeDriver TRTFakeNccl GTest::gtest_main)
# The runtime finds NCCL among the libraries that are loaded.
target_link_options(TRTRuntimeTests PRIVATE LINKER:--no-as-needed)
set_target_properties(TRTRuntimeTests PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_test(NAME runtime COMMAND TRTRuntimeTests)

add_executable(TRTSupportTests DimTest.cpp)
target_link_libraries(TRTSupportTests PRIVATE TRTSupport GTest::gtest_main)
set_target_properties(TRTSupportTests PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_test(NAME support COMMAND TRTSupportTests)
