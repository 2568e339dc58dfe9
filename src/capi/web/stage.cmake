# A script that puts the modules from the folders SIMD128 and RELAXED in OUT, with those of SOURCES.
file(READ ${SIMD128}/engine.js glue)
file(READ ${RELAXED}/engine.js relaxed_glue)
if(NOT glue STREQUAL relaxed_glue)
  message(FATAL_ERROR "The two modules must share one engine.js, but ${RELAXED} has another")
endif()
# A bundler for browsers would fail on the modules that only Node loads, if it could see their names.
string(REGEX REPLACE "import\\([\"'](module|worker_threads)[\"']\\)"
       "import(/* webpackIgnore: true */ /* @vite-ignore */ ['node', '\\1'].join(':'))" glue "${glue}")

file(REMOVE_RECURSE ${OUT})
file(COPY ${SOURCES}/ DESTINATION ${OUT})
file(WRITE ${OUT}/engine.js "${glue}")
file(WRITE ${OUT}/package.json "{\"type\": \"module\"}\n")
file(COPY_FILE ${SIMD128}/engine.wasm ${OUT}/engine.wasm)
file(COPY_FILE ${RELAXED}/engine.wasm ${OUT}/engine_relaxed.wasm)
