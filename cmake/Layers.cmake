# The folders of src/, lowest first.
set(PLAIT_LAYERS base image program backend calibration formats models kv sampling text grammar scheduler
                 speculation engine chat api capi server cli)

# Most of a source's compile time goes to headers, so the sources of a folder are compiled together.
# Names that are local to a file must therefore be unique in its folder.
function(plait_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${PLAIT_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# plait_layer(NAME [USES layer...] [PUBLIC library...] [PRIVATE library...])
#
# Makes the library plait_NAME from every source in the current folder but main.cpp. A layer may
# use only layers below it, and may include only from those that it uses, directly or not.
function(plait_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;PUBLIC;PRIVATE")
  plait_glob(files ${CMAKE_CURRENT_SOURCE_DIR} *.cpp *.h)
  set(sources ${files})
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  if(EMSCRIPTEN)
    list(FILTER sources EXCLUDE REGEX ${PLAIT_WEB_UNUSED})
    set(hot ${sources})
    list(FILTER hot INCLUDE REGEX ${PLAIT_WEB_HOT_SOURCES})
    set_property(SOURCE ${hot} PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
  endif()
  add_library(plait_${name} STATIC ${sources})
  if(name IN_LIST PLAIT_WEB_WARM_LAYERS)
    target_compile_options(plait_${name} PRIVATE $<$<CONFIG:Release>:-Os>)
  endif()
  plait_compile_by_folder(plait_${name})
  target_include_directories(plait_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src
                                                  ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(plait_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  target_compile_definitions(plait_${name} PUBLIC $<$<PLATFORM_ID:Windows>:PLAIT_EXPORTS>)

  set(visible ${name})
  foreach(layer IN LISTS arg_USES)
    if(NOT TARGET plait_${layer})
      message(FATAL_ERROR "Layer ${name} cannot use ${layer}, which is not below it")
    endif()
    target_link_libraries(plait_${name} PUBLIC plait_${layer})
    get_target_property(below plait_${layer} PLAIT_VISIBLE_LAYERS)
    list(APPEND visible ${below})
  endforeach()
  set_target_properties(plait_${name} PROPERTIES PLAIT_VISIBLE_LAYERS "${visible}")

  foreach(file IN LISTS files)
    file(STRINGS ${file} includes REGEX "^#include \"[a-z]+/")
    foreach(line IN LISTS includes)
      string(REGEX REPLACE "^#include \"([a-z]+)/.*" "\\1" layer "${line}")
      if(layer IN_LIST PLAIT_LAYERS AND NOT layer IN_LIST visible)
        message(FATAL_ERROR "${file} includes from ${layer}/, which ${name}/ does not use")
      endif()
    endforeach()
  endforeach()
endfunction()
