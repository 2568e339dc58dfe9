# Builds the libedit in PINNED_SOURCE, with termcap.c in place of ncurses.
cmake_minimum_required(VERSION 3.22)
project(libedit LANGUAGES C)
include(ExternalProject)

add_library(termcap STATIC termcap.c)
install(TARGETS termcap)

string(TOLOWER ${CMAKE_SYSTEM_PROCESSOR}-${CMAKE_SYSTEM_NAME} host)
ExternalProject_Add(libedit SOURCE_DIR ${PINNED_SOURCE} DEPENDS termcap
  CONFIGURE_COMMAND ${PINNED_SOURCE}/configure --host=${host} --prefix=${CMAKE_INSTALL_PREFIX}
    --disable-shared --with-pic --disable-dependency-tracking
    CC=${CMAKE_C_COMPILER} AR=${CMAKE_AR} RANLIB=${CMAKE_RANLIB} "CFLAGS=${CMAKE_C_FLAGS} -O1"
    CPPFLAGS=-I${PROJECT_SOURCE_DIR} LDFLAGS=-L${PROJECT_BINARY_DIR}
    ac_cv_lib_ncurses_tgetent=no ac_cv_lib_curses_tgetent=no
    ac_cv_header_ncurses_h=no ac_cv_header_curses_h=no ac_cv_header_term_h=no
  BUILD_COMMAND make -C src
  INSTALL_COMMAND make -C src install)

file(CONFIGURE OUTPUT libedit.pc CONTENT "Name: libedit\nDescription: Line editing\nVersion: 3.1
Cflags: -I${CMAKE_INSTALL_PREFIX}/include\nLibs: -L${CMAKE_INSTALL_PREFIX}/lib -ledit -ltermcap\n")
install(FILES ${PROJECT_BINARY_DIR}/libedit.pc DESTINATION lib/pkgconfig)
