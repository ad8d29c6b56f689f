# INetworkDefinition. This folder records layers, Lowering/ turns the records
# into ops, and Parser/ and Plugins/ add layers with formulas of their own.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
trt_add_library(TRTNetwork ${sources} LINK TRTImportONNX MLIRParser trt::runtime)
# Layers are evaluated by the importer, whose headers are private to lib/.
target_include_directories(TRTNetwork PRIVATE ${PROJECT_SOURCE_DIR}/lib)
