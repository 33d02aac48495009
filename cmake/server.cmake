# `samebits serve`, and what it shares with the other commands.
file(GLOB server_sources CONFIGURE_DEPENDS apps/server/*.c apps/common/*.c)
target_sources(samebits PRIVATE ${server_sources})
target_include_directories(samebits PRIVATE apps/common)
samebits_find(microhttpd microhttpd.h libmicrohttpd-dev)
target_link_libraries(samebits PRIVATE external::microhttpd)

# The static archive refers to GnuTLS, some of whose own needs exist only as shared libraries. The server never
# speaks TLS, so empty functions stand in.
if(SAMEBITS_PORTABLE)
  execute_process(COMMAND ${CMAKE_NM} -u ${microhttpd_LIBRARY} OUTPUT_VARIABLE undefined ERROR_QUIET)
  string(REGEX MATCHALL "gnutls_[a-z0-9_]+" stand_ins "${undefined}")
  list(REMOVE_DUPLICATES stand_ins)
  list(TRANSFORM stand_ins REPLACE ".+" "int \\0(void) { return 0@end@ }\n")
  set(end ";")
  string(JOIN "" stand_ins ${stand_ins})
  file(CONFIGURE OUTPUT without_tls.c CONTENT "${stand_ins}")
  target_sources(samebits PRIVATE ${PROJECT_BINARY_DIR}/without_tls.c)
endif()
