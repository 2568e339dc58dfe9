# What differs between operating systems. Code for only some of them is in folders named after them.
if(EMSCRIPTEN)
  set(PLAIT_OTHER_PLATFORMS "posix|linux|macos|windows")
elseif(WIN32)
  set(PLAIT_OTHER_PLATFORMS "posix|linux|macos|web")
elseif(APPLE)
  set(PLAIT_OTHER_PLATFORMS "linux|windows|web")
else()
  set(PLAIT_OTHER_PLATFORMS "macos|windows|web")
endif()
cmake_path(SET PLAIT_BASE_FOLDER NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../src/base)

# Sets `result` to the files under `folder` that match the patterns and are for this platform.
function(plait_glob result folder)
  list(TRANSFORM ARGN PREPEND ${folder}/ OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${folder} ${patterns})
  list(FILTER files EXCLUDE REGEX "(^|/)(${PLAIT_OTHER_PLATFORMS})/")
  list(TRANSFORM files PREPEND ${folder}/)
  set(${result} ${files} PARENT_SCOPE)
endfunction()

# plait_base_sources(RESULT [NAME...]) gives the sources of base/ but those named, for the projects
# that must do without some of its libraries.
function(plait_base_sources result)
  plait_glob(sources ${PLAIT_BASE_FOLDER} *.cpp)
  foreach(name IN LISTS ARGN)
    list(REMOVE_ITEM sources ${PLAIT_BASE_FOLDER}/${name}.cpp)
  endforeach()
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# Gives an executable UTF-8 as its code page, and long paths.
function(plait_add_manifest target)
  if(WIN32)
    target_sources(${target} PRIVATE ${PLAIT_BASE_FOLDER}/windows/manifest.rc)
  endif()
endfunction()

# Lets a shared library export only the symbols that match the patterns. Hidden visibility alone
# would also let out the standard library's templates. A DLL exports only what PLAIT_API marks.
function(plait_export_only target)
  set(file ${CMAKE_CURRENT_BINARY_DIR}/${target}.exports)
  if(APPLE)
    list(JOIN ARGN "\n_" patterns)
    file(CONFIGURE OUTPUT ${file} CONTENT "_${patterns}\n")
    target_link_options(${target} PRIVATE LINKER:-exported_symbols_list,${file})
  elseif(NOT WIN32)
    file(CONFIGURE OUTPUT ${file} CONTENT "{ global: ${ARGN}; local: *; };\n")
    target_link_options(${target} PRIVATE LINKER:--version-script=${file})
  else()
    return()
  endif()
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${file})
endfunction()

if(EMSCRIPTEN)
  include(${CMAKE_CURRENT_LIST_DIR}/Web.cmake)
endif()

if(WIN32)
  enable_language(RC)
  add_compile_definitions(_WIN32_WINNT=0x0A00 WIN32_LEAN_AND_MEAN NOMINMAX NOGDI)
  # A folder's unit has more sections than the usual object format can number.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wa,-mbig-obj>)
  # GCC spills AVX registers with aligned moves to a stack that it cannot align (its bug 54412).
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wa,-muse-unaligned-vector-move>)
  add_link_options(LINKER:--stack,8388608)  # As on Linux. It is only reserved.
endif()
