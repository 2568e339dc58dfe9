# Builds the decoder of the giflib in PINNED_SOURCE.
cmake_minimum_required(VERSION 3.22)
project(giflib LANGUAGES C)

set(sources dgif_lib.c gif_err.c gifalloc.c openbsd-reallocarray.c)
list(TRANSFORM sources PREPEND ${PINNED_SOURCE}/)
add_library(gif STATIC ${sources})
install(TARGETS gif)
install(FILES ${PINNED_SOURCE}/gif_lib.h DESTINATION include)
