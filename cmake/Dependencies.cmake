# Libraries that every layer sees through base/. Each layer finds the ones that only it uses.
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

# Before version 9, fmt/format.h must not follow a use of fmt/core.h, as it may within a folder's unit.
if(fmt_VERSION VERSION_LESS 9)
  target_compile_options(fmt::fmt INTERFACE "SHELL:-include fmt/format.h")
endif()
