find_package(spdlog REQUIRED)
# Only the headers of these three are used.
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/writer.h REQUIRED)
find_path(ICU_INCLUDE_DIR unicode/utf8.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

plait_layer(base PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
                 PRIVATE spdlog::spdlog ${CMAKE_DL_LIBS})
target_include_directories(plait_base SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR} ${ICU_INCLUDE_DIR}
                                                     ${XXHASH_INCLUDE_DIR})
if(EMSCRIPTEN)
  target_sources(plait_base PRIVATE posix/calendar.cpp)
elseif(WIN32)  # See windows/utf8_paths.cpp.
  set(decoder _ZNKSt7codecvtIwciE5do_inERiPKcS3_RS3_PwS5_RS5_)
  target_link_options(plait_base INTERFACE LINKER:--wrap=${decoder},--undefined=__wrap_${decoder})
endif()
# At -Og, GCC cannot inline what xxHash says must be inlined.
target_compile_definitions(plait_base PRIVATE $<$<NOT:$<CONFIG:Release>>:XXH_NO_INLINE_HINTS>)
