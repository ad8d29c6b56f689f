add_executable(run_plan run_plan.cpp)
target_include_directories(run_plan SYSTEM PRIVATE ${TRT_CUDA_INCLUDE_DIR})
target_link_libraries(run_plan PRIVATE trt::runtime ${CMAKE_DL_LIBS})
# The public headers promise C++17.
set_target_properties(run_plan PROPERTIES CXX_STANDARD 17)
