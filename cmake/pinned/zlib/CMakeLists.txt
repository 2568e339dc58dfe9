# Builds the zlib in PINNED_SOURCE. Its own build always makes a shared library too.
cmake_minimum_required(VERSION 3.22)
project(zlib LANGUAGES C)

file(GLOB sources ${PINNED_SOURCE}/*.c)
list(FILTER sources EXCLUDE REGEX "/gz[a-z]*[.]c$")
add_library(z STATIC ${sources})
install(TARGETS z)
install(FILES ${PINNED_SOURCE}/zlib.h ${PINNED_SOURCE}/zconf.h DESTINATION include)
