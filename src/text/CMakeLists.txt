find_package(simdjson REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

plait_layer(text USES base PRIVATE simdjson::simdjson PkgConfig::PCRE2 PkgConfig::UTF8PROC)
