# Bundles protobuf's lite library, whose soname differs between distributions.
# Debian's static archive is not position-independent, so it cannot be linked in.

find_library(TRT_PROTOBUF_LITE protobuf-lite REQUIRED)
file(REAL_PATH ${TRT_PROTOBUF_LITE} library)
execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${library}
  OUTPUT_VARIABLE headers COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCH "SONAME +([^\n]+)" soname "${headers}")

install(FILES ${library} DESTINATION lib RENAME ${CMAKE_MATCH_1})
install(FILES /usr/share/doc/libprotobuf-dev/copyright OPTIONAL
  DESTINATION ${SKBUILD_METADATA_DIR}/licenses RENAME protobuf.txt)
