# Embeds the chat page in the server: the files of web/, its libraries as one ES module, and KaTeX's
# style sheet and fonts.

# By the names of highlight.js 9. Each takes about 3 KB.
set(PLAIT_PAGE_LANGUAGES
    bash cmake cpp cs css dart diff dockerfile elixir go haskell ini java javascript json julia kotlin
    lua makefile markdown matlab nginx objectivec perl php powershell python r ruby rust scala scss
    shell sql swift tex typescript x86asm xml yaml)

function(plait_find_page_libraries)
  find_program(PLAIT_ESBUILD esbuild)
  find_path(PLAIT_NODE_MODULES markdown-it/package.json PATHS /usr/local /usr
            PATH_SUFFIXES share/nodejs lib/node_modules NO_CMAKE_FIND_ROOT_PATH)
  find_path(PLAIT_HIGHLIGHT_JS languages/cs.js
            PATHS ${PLAIT_NODE_MODULES}/highlight.js/lib /usr/share/nodejs/highlight.js/lib
            NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  find_path(PLAIT_KATEX katex.min.css
            PATHS ${PLAIT_NODE_MODULES}/katex/dist /usr/share/javascript/katex
            NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  if(NOT PLAIT_ESBUILD OR NOT PLAIT_NODE_MODULES OR NOT PLAIT_HIGHLIGHT_JS OR NOT PLAIT_KATEX)
    message(FATAL_ERROR "The chat page needs esbuild, markdown-it, KaTeX and highlight.js 9. Run "
                        "scripts/setup, or `npm install --global esbuild markdown-it katex "
                        "highlight.js@9`.")
  endif()
endfunction()

# Debian ships them as Node modules, which a browser cannot load.
function(plait_bundle_page_libraries bundle)
  string(JOIN "" source "export { default as MarkdownIt } from 'markdown-it'\n"
                        "export { default as katex } from '${PLAIT_KATEX}/katex.js'\n"
                        "export const hljs = require('${PLAIT_HIGHLIGHT_JS}/highlight.js')\n")
  foreach(name IN LISTS PLAIT_PAGE_LANGUAGES)
    string(APPEND source
           "hljs.registerLanguage('${name}', require('${PLAIT_HIGHLIGHT_JS}/languages/${name}.js'))\n")
  endforeach()
  file(WRITE ${bundle}.in "${source}")
  execute_process(
    COMMAND ${CMAKE_COMMAND} -E env NODE_PATH=${PLAIT_NODE_MODULES} ${PLAIT_ESBUILD}
            --bundle --format=esm --minify --log-level=error --outfile=${bundle}
    INPUT_FILE ${bundle}.in WORKING_DIRECTORY ${PLAIT_NODE_MODULES} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# Writes page_files.inc, which has each file's name and bytes as string literals.
function(plait_embed_page target)
  set(web ${PROJECT_SOURCE_DIR}/web)
  file(GLOB files CONFIGURE_DEPENDS ${web}/*.html ${web}/*.css ${web}/*.js ${web}/*.svg)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  plait_find_page_libraries()
  set(bundle ${CMAKE_CURRENT_BINARY_DIR}/libraries.js)
  plait_bundle_page_libraries(${bundle})

  set(literals "")
  foreach(file IN LISTS files bundle ITEMS ${PLAIT_KATEX}/katex.min.css)
    cmake_path(GET file FILENAME name)
    file(READ ${file} text)
    string(APPEND literals "{\"/${name}\", R\"page_file(${text})page_file\"sv},\n")
  endforeach()

  file(GLOB fonts ${PLAIT_KATEX}/fonts/*.woff2)
  foreach(font IN LISTS fonts)
    cmake_path(GET font FILENAME name)
    set(FILE ${CMAKE_CURRENT_BINARY_DIR}/fonts/${name})
    configure_file(${font} ${FILE} COPYONLY)
    if(${FILE} IS_NEWER_THAN ${FILE}.inc)
      include(${PROJECT_SOURCE_DIR}/cmake/ToLiteral.cmake)
    endif()
    string(APPEND literals "{\"/fonts/${name}\",\n#include \"fonts/${name}.inc\"\n\"\"sv},\n")
  endforeach()
  file(CONFIGURE OUTPUT page_files.inc CONTENT "@literals@" @ONLY)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
