# A script that puts the chat page's libraries in the folder OUT, for the page that has no server.
include(${CMAKE_CURRENT_LIST_DIR}/Page.cmake)
plait_find_page_libraries()
plait_bundle_page_libraries(${OUT}/libraries.js)
file(REMOVE ${OUT}/libraries.js.in)

# Debian's files are links, which file(COPY) would keep.
file(GLOB fonts RELATIVE ${PLAIT_KATEX} ${PLAIT_KATEX}/fonts/*.woff2)
foreach(name IN LISTS fonts ITEMS katex.min.css)
  configure_file(${PLAIT_KATEX}/${name} ${OUT}/${name} COPYONLY)
endforeach()
