# The plug-in through which ranks reach MPI. It is built only where there is an mpi.h.
set(PLAIT_MPI AUTO CACHE STRING "Build the MPI plug-in: ON, OFF, or AUTO if mpi.h is here")
if(NOT PLAIT_MPI)
  return()
endif()

# This makes an existing build configure itself again once Debian's libopenmpi-dev is installed.
file(GLOB debian_headers CONFIGURE_DEPENDS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/openmpi/include/mpi.h)

# Debian's openmpi-bin has the compiler wrapper but no headers, and FindMPI would then stop CMake.
find_program(MPI_CXX_COMPILER mpicxx HINTS ${MPI_HOME} ENV MPI_HOME PATH_SUFFIXES bin)
set(lacks_headers OFF)
if(MPI_CXX_COMPILER)
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/probe.cpp "#include <mpi.h>\n")
  execute_process(COMMAND ${MPI_CXX_COMPILER} -E ${CMAKE_CURRENT_BINARY_DIR}/probe.cpp
                  RESULT_VARIABLE lacks_headers OUTPUT_QUIET ERROR_QUIET)
endif()
if(NOT lacks_headers)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
endif()
if(NOT MPI_CXX_FOUND)
  if(NOT PLAIT_MPI STREQUAL AUTO)
    message(FATAL_ERROR "PLAIT_MPI is on, but there is no mpi.h (libopenmpi-dev)")
  endif()
  message(STATUS "This build has no MPI plug-in: it was made without mpi.h (libopenmpi-dev)")
  return()
endif()

add_library(plait_mpi MODULE main.cpp)
target_include_directories(plait_mpi PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(plait_mpi PRIVATE MPI::MPI_CXX)
target_link_options(plait_mpi PRIVATE LINKER:--as-needed)
set_target_properties(plait_mpi PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} INSTALL_RPATH_USE_LINK_PATH ON)
