# What `cmake --install` puts in place, and what goes in a wheel.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# backend/ranks/mpi_loader.cpp looks for the MPI plug-in in ../lib/plait from the executable.
function(plait_install_mpi_plugin executable bin_folder)
  if(TARGET plait_mpi)
    add_dependencies(${executable} plait_mpi)
    cmake_path(SET folder NORMALIZE ${bin_folder}/../lib/plait)
    install(TARGETS plait_mpi LIBRARY DESTINATION ${folder})
  endif()
endfunction()

if(SKBUILD)
  # A wheel holds the engine once: the commands join the library, main() and all, and the
  # executable only loads it.
  target_link_libraries(plait_library PRIVATE plait_main plait_cli)
  file(CONFIGURE OUTPUT empty.cpp CONTENT "")
  add_executable(plait_launcher ${PROJECT_BINARY_DIR}/empty.cpp)
  target_link_libraries(plait_launcher PRIVATE plait_library)
  plait_add_manifest(plait_launcher)
  set_target_properties(plait_launcher PROPERTIES
    OUTPUT_NAME plait RUNTIME_OUTPUT_DIRECTORY wheel INSTALL_RPATH $ORIGIN/../lib)
  install(TARGETS plait_launcher plait_library RUNTIME DESTINATION plait/bin
                                               LIBRARY DESTINATION plait/lib)
  plait_install_mpi_plugin(plait_launcher plait/bin)
  install(FILES python/plait_command.py DESTINATION .)
  return()
endif()

# Before 1.0, any minor version may change the interface.
set_target_properties(plait_library PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
write_basic_package_version_file(plaitConfigVersion.cmake COMPATIBILITY SameMinorVersion)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/plait)
install(FILES LICENSE TYPE DOC)
if(PLAIT_CLI)
  install(TARGETS plait)
  plait_install_mpi_plugin(plait ${CMAKE_INSTALL_BINDIR})
endif()
install(TARGETS plait_library EXPORT plait INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/plait TYPE INCLUDE)
install(EXPORT plait NAMESPACE plait:: FILE plaitConfig.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/plaitConfigVersion.cmake DESTINATION ${package_folder})
