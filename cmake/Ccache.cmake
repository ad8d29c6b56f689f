# Compiles through ccache, if it is installed, so that checkouts in different
# folders share their objects. Include this after MLIR.cmake: the precompiled
# header holds absolute paths and must be built afresh in each folder.

find_program(CCACHE ccache)
if(NOT CCACHE)
  return()
endif()

set(CMAKE_CXX_COMPILER_LAUNCHER env
  CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
  CCACHE_DEPEND=1
  CCACHE_PCH_EXTSUM=1
  CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
  ${CCACHE})

# ccache hashes this file in place of the precompiled header. The headers that
# went into it are hashed anyway, as dependencies of each object.
file(CONFIGURE
  OUTPUT ${PROJECT_BINARY_DIR}/CMakeFiles/TRTUpstream.dir/cmake_pch.hxx.pch.sum
  CONTENT "${LLVM_PACKAGE_VERSION}\n")

# CMake would also name the header's source, by a path that ccache does not
# make relative.
set(CMAKE_CXX_COMPILE_OPTIONS_USE_PCH -Xclang -include-pch -Xclang <PCH_FILE>)
