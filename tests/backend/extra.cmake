# Each includes the kernels, for an instruction set of its own.
set_source_files_properties(backend/modelled/avx512.cpp backend/modelled/avx_vnni.cpp PROPERTIES
                            SKIP_UNITY_BUILD_INCLUSION ON)
# No 64-byte vector leaves this file.
set_source_files_properties(backend/modelled/avx512.cpp PROPERTIES COMPILE_OPTIONS -Wno-psabi)
