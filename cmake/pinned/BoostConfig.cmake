# Stands in for the file that Boost's own build installs, since only headers are used.
if(NOT TARGET Boost::headers)
  cmake_path(SET headers NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../../include)
  add_library(Boost::headers INTERFACE IMPORTED)
  target_include_directories(Boost::headers INTERFACE ${headers})
endif()
