# Embeds the chat page in the server: the files of web/, and markdown-it as one ES module.
set(PLAIT_MARKDOWN_IT "" CACHE FILEPATH
    "markdown-it, bundled as an ES module. By default, esbuild bundles the system's copy")

# Debian ships markdown-it only as Node modules, which a browser cannot load.
function(plait_bundle_markdown_it bundle)
  find_program(PLAIT_ESBUILD esbuild)
  find_path(PLAIT_NODE_MODULES markdown-it/package.json PATHS /usr/local /usr
            PATH_SUFFIXES share/nodejs lib/node_modules NO_CMAKE_FIND_ROOT_PATH)
  if(NOT PLAIT_ESBUILD OR NOT PLAIT_NODE_MODULES)
    message(FATAL_ERROR "The chat page needs esbuild and markdown-it. Run scripts/setup, or install "
                        "them with `npm install --global esbuild markdown-it`.")
  endif()
  execute_process(
    COMMAND ${CMAKE_COMMAND} -E env NODE_PATH=${PLAIT_NODE_MODULES} ${PLAIT_ESBUILD} markdown-it
            --bundle --format=esm --minify --log-level=error --outfile=${bundle}
    WORKING_DIRECTORY ${PLAIT_NODE_MODULES} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# Writes page_files.inc, which has each file's name and text as string literals.
function(plait_embed_page target)
  set(web ${PROJECT_SOURCE_DIR}/web)
  file(GLOB files CONFIGURE_DEPENDS ${web}/*.html ${web}/*.css ${web}/*.js ${web}/*.svg)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(bundle ${CMAKE_CURRENT_BINARY_DIR}/markdown-it.js)
  if(PLAIT_MARKDOWN_IT)
    configure_file(${PLAIT_MARKDOWN_IT} ${bundle} COPYONLY)
  else()
    plait_bundle_markdown_it(${bundle})
  endif()

  set(literals "")
  foreach(file IN LISTS files bundle)
    cmake_path(GET file FILENAME name)
    file(READ ${file} text)
    string(APPEND literals "{\"/${name}\", R\"page_file(${text})page_file\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT page_files.inc CONTENT "@literals@" @ONLY)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
