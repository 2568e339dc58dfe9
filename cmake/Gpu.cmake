# Compiles the GPU kernels, embeds them, and builds the drivers for which there is a compiler.
set(PLAIT_VULKAN AUTO CACHE STRING "Build Vulkan: ON, OFF, or AUTO if its headers and glslang are here")
set(PLAIT_CUDA AUTO CACHE STRING "Build CUDA: ON, OFF, or AUTO if nvcc and an NVIDIA GPU are here")
set(PLAIT_CUDA_ARCHITECTURES "" CACHE STRING
    "Such as 80;90. By default, those of this machine's GPUs, or else a range")

cmake_path(SET PLAIT_BACKEND_FOLDER NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../src/backend)

# Sets `result` to whether PLAIT_GLSLANG and PLAIT_VULKAN_HEADERS both know cooperative matrices.
function(plait_knows_cooperative_matrices result)
  set(probe ${CMAKE_CURRENT_BINARY_DIR}/glslang_probe.comp)
  file(WRITE ${probe} "#version 450\n#extension GL_KHR_cooperative_matrix : require\nvoid main() {}\n")
  execute_process(COMMAND ${PLAIT_GLSLANG} --target-env vulkan1.1 ${probe} -o ${probe}.spv
                  RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  set(${result} OFF PARENT_SCOPE)
  if(PLAIT_VULKAN_HEADERS AND NOT failed)
    file(STRINGS ${PLAIT_VULKAN_HEADERS}/vulkan/vulkan_core.h is_declared
         REGEX "define VK_KHR_cooperative_matrix ")
    if(is_declared)
      set(${result} ON PARENT_SCOPE)
    endif()
  endif()
endfunction()

# Sets `why_not` to the reason for leaving Vulkan out, or to nothing.
function(plait_find_vulkan why_not)
  set(${why_not} "PLAIT_VULKAN was off" PARENT_SCOPE)
  if(NOT PLAIT_VULKAN)
    return()
  endif()
  find_path(PLAIT_VULKAN_HEADERS vulkan/vulkan_core.h HINTS ENV VULKAN_SDK PATH_SUFFIXES include)
  find_program(PLAIT_GLSLANG NAMES glslang glslangValidator HINTS ENV VULKAN_SDK PATH_SUFFIXES bin)
  # scripts/setup fills this folder where the system's tools are too old. It is not cached, since it
  # may come and go.
  cmake_path(SET fetched NORMALIZE ${PLAIT_BACKEND_FOLDER}/../../build-tools/vulkan)
  file(GLOB fetched_glslang CONFIGURE_DEPENDS ${fetched}/bin/glslang)
  plait_knows_cooperative_matrices(is_enough)
  if(fetched_glslang AND NOT is_enough)
    set(PLAIT_GLSLANG ${fetched_glslang})
    set(PLAIT_VULKAN_HEADERS ${fetched}/include)
    set(PLAIT_GLSLANG ${PLAIT_GLSLANG} PARENT_SCOPE)
    set(PLAIT_VULKAN_HEADERS ${PLAIT_VULKAN_HEADERS} PARENT_SCOPE)
  endif()
  if(PLAIT_VULKAN_HEADERS)
    file(STRINGS ${PLAIT_VULKAN_HEADERS}/vulkan/vulkan_core.h is_recent
         REGEX "define VK_VERSION_1_3 ")
  endif()
  if(NOT is_recent)
    set(${why_not} "it was made without the headers of Vulkan 1.3 (libvulkan-dev)" PARENT_SCOPE)
  elseif(NOT PLAIT_GLSLANG)
    set(${why_not} "it was made without glslang (glslang-tools)" PARENT_SCOPE)
  else()
    set(${why_not} "" PARENT_SCOPE)
  endif()
endfunction()

# Sets `why_not` to the reason for leaving CUDA out, or to nothing.
function(plait_find_cuda why_not)
  set(${why_not} "PLAIT_CUDA was off" PARENT_SCOPE)
  if(NOT PLAIT_CUDA)
    return()
  endif()
  # These files show a card (in a container or not), a Jetson (new or old), or a card under WSL.
  file(GLOB signs /dev/nvidiactl /proc/driver/nvidia/gpus/* /dev/nvgpu /dev/nvhost-gpu
       /usr/lib/wsl/lib/libcuda.so.1)
  if(PLAIT_CUDA STREQUAL AUTO AND NOT signs)
    set(${why_not} "it was made on a machine with no NVIDIA GPU, and without -DPLAIT_CUDA=ON"
        PARENT_SCOPE)
    return()
  endif()
  find_program(PLAIT_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda /opt/cuda
               PATH_SUFFIXES bin)
  if(NOT PLAIT_NVCC)
    set(${why_not} "it was made without nvcc, which is part of the CUDA toolkit" PARENT_SCOPE)
    return()
  endif()
  file(REAL_PATH ${PLAIT_NVCC} nvcc)
  cmake_path(GET nvcc PARENT_PATH programs)
  find_path(PLAIT_CUDA_HEADERS cuda.h HINTS ${programs}/../include
            ${programs}/../targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)

  # An older one is untried, and a kernel that it rejected would fail the whole build.
  execute_process(COMMAND ${PLAIT_NVCC} --version OUTPUT_VARIABLE version)
  if(PLAIT_CUDA STREQUAL AUTO AND version MATCHES "release ([0-9]+)" AND CMAKE_MATCH_1 LESS 12)
    set(${why_not} "its nvcc was older than 12.0, which only -DPLAIT_CUDA=ON tries" PARENT_SCOPE)
    return()
  endif()

  # An nvcc refuses host compilers that are newer than itself, or fails in their headers.
  set(probe ${CMAKE_CURRENT_BINARY_DIR}/nvcc_probe.cu)
  file(WRITE ${probe} "#include \"backend/cuda/prelude.cuh\"\n")
  execute_process(COMMAND ${PLAIT_NVCC} -std=c++17 -I${PLAIT_BACKEND_FOLDER}/.. -arch=compute_75
                          -ptx ${probe} -o ${probe}.ptx
                  RESULT_VARIABLE failed ERROR_VARIABLE errors)
  if(failed OR NOT PLAIT_CUDA_HEADERS)
    message(WARNING "${PLAIT_NVCC} is of no use: cuda.h is ${PLAIT_CUDA_HEADERS}. ${errors}")
    set(${why_not} "nvcc did not work where it was made" PARENT_SCOPE)
  else()
    set(${why_not} "" PARENT_SCOPE)
  endif()
endfunction()

# Sets `result` to architectures that nvcc knows, ascending. Integer dot products came with 6.1.
function(plait_cuda_architectures result)
  set(chosen ${PLAIT_CUDA_ARCHITECTURES})
  if(NOT chosen)
    execute_process(COMMAND ${PLAIT_NVCC} --list-gpu-arch OUTPUT_VARIABLE known)
    string(REGEX MATCHALL "[0-9]+" known "${known}")
    list(SORT known COMPARE NATURAL)
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                    RESULT_VARIABLE failed OUTPUT_VARIABLE present ERROR_QUIET TIMEOUT 20)
    string(REPLACE "." "" present "${present}")
    string(REGEX MATCHALL "[0-9]+" wanted "${present}")
    if(failed OR NOT wanted)
      if(EXISTS /etc/nv_tegra_release)
        set(wanted 72 87 110)
      else()
        set(wanted 61 75 80 90)
      endif()
    endif()
    foreach(card IN LISTS wanted)
      set(nearest "")
      foreach(architecture IN LISTS known)
        if(architecture GREATER_EQUAL 61 AND architecture LESS_EQUAL card)
          set(nearest ${architecture})
        endif()
      endforeach()
      list(APPEND chosen ${nearest})
    endforeach()
    if(NOT chosen)
      set(chosen 75)  # The cards are too old, and `plait devices` will say so.
    endif()
  endif()
  list(REMOVE_DUPLICATES chosen)
  list(SORT chosen COMPARE NATURAL)
  set(${result} ${chosen} PARENT_SCOPE)
endfunction()

# Sets `result` to the kernel's file and all that it includes.
function(plait_kernel_files result file)
  set(all ${file})
  file(STRINGS ${file} includes REGEX "^#include ")
  foreach(line IN LISTS includes)
    string(REGEX REPLACE "^#include \"([^\"]*/)?([^\"]+)\".*" "\\2" name "${line}")
    if(name MATCHES "[.]cuh$")
      plait_kernel_files(more ${PLAIT_BACKEND_FOLDER}/cuda/kernels/${name})
    else()
      plait_kernel_files(more ${PLAIT_BACKEND_FOLDER}/gpu/kernels/${name})
    endif()
    list(APPEND all ${more})
  endforeach()
  set(${result} ${all} PARENT_SCOPE)
endfunction()

# Appends C++ to the variable `text` that makes the bytes of `file` a std::string_view, `name`.
function(plait_embed text name file)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/ToLiteral.cmake)
  add_custom_command(OUTPUT ${file}.inc DEPENDS ${file} ${script} COMMENT ""
                     COMMAND ${CMAKE_COMMAND} -DFILE=${file} -P ${script} VERBATIM)
  string(APPEND ${text}
    "static std::string_view ${name}() {\n  alignas(16) static const char bytes[] =\n"
    "#include \"${file}.inc\"\n  ;\n  return {bytes, sizeof bytes - 1};\n}\n")
  set(${text} "${${text}}" PARENT_SCOPE)
endfunction()

function(plait_add_table target file text binaries)
  file(CONFIGURE OUTPUT ${file} CONTENT "${text}" @ONLY)
  list(TRANSFORM binaries APPEND .inc)
  target_sources(${target} PRIVATE ${file} ${binaries})
  set_source_files_properties(${file} PROPERTIES OBJECT_DEPENDS "${binaries}"
                                                 SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

function(plait_add_spirv target kernels)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/spirv)
  plait_kernel_files(prelude ${PLAIT_BACKEND_FOLDER}/vulkan/prelude.glsl)
  # The list is indexed by gpu::Features. A kernel is compiled for each level whose words it mentions.
  set(level_words "." "HAS_SUBGROUPS" "HAS_INTEGER_DOT|dot4")
  plait_knows_cooperative_matrices(has_matrices)
  if(has_matrices)
    list(APPEND level_words HAS_TENSOR_CORES)
  else()
    message(STATUS "Vulkan will use no tensor cores, which need glslang 13 and headers of 1.3.255")
  endif()
  foreach(kernel IN LISTS kernels)
    cmake_path(GET kernel STEM name)
    plait_kernel_files(files ${kernel})
    file(CONFIGURE OUTPUT ${folder}/${name}.comp CONTENT
         "#version 450\n#extension GL_GOOGLE_include_directive : require\n\
#include \"vulkan/prelude.glsl\"\n#include \"gpu/kernels/${name}.comp\"\n")
    set(source "")
    foreach(file IN LISTS files)
      file(READ ${file} part)
      string(APPEND source "${part}")
    endforeach()
    foreach(words IN LISTS level_words)
      list(FIND level_words "${words}" level)
      if(NOT source MATCHES "${words}")
        continue()
      endif()
      set(binary ${folder}/${name}_${level}.spv)
      add_custom_command(
        OUTPUT ${binary} DEPENDS ${files} ${prelude} COMMENT "Compiling ${name}.comp to SPIR-V"
        COMMAND ${PLAIT_GLSLANG} --quiet --target-env vulkan1.1 -DFEATURES=${level}
                -I${PLAIT_BACKEND_FOLDER} ${folder}/${name}.comp -o ${binary} VERBATIM)
      list(APPEND binaries ${binary})
      plait_embed(embedded spirv_${name}_${level} ${binary})
      string(APPEND entries "    {\"${name}\", gpu::Features{${level}}, spirv_${name}_${level}()},\n")
    endforeach()
  endforeach()
  plait_add_table(${target} ${folder}/table.cpp
    "#include \"backend/vulkan/spirv.h\"\n${embedded}namespace plait::backend::vulkan {
std::span<const Spirv> embedded_spirv() {\n  static const Spirv table[] = {\n${entries}  };
  return table;\n}\n}\n" "${binaries}")
  target_include_directories(${target} SYSTEM PUBLIC ${PLAIT_VULKAN_HEADERS})
endfunction()

# Leaves the CUDA sources that it writes in the target's property PLAIT_CUDA_SOURCES.
function(plait_add_fatbins target kernels)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/fatbins)
  file(GLOB prelude ${PLAIT_BACKEND_FOLDER}/cuda/*.cuh ${PLAIT_BACKEND_FOLDER}/cuda/arguments.h)
  plait_cuda_architectures(architectures)
  list(JOIN architectures ", " listed)
  message(STATUS "CUDA architectures: ${listed}")
  # As on the CPU, nothing fuses unless the source says so. Warnings 177 and 550 are of unused names.
  set(options -std=c++17 --fmad=false -Xfatbin=-compress-all -Xcudafe=--diag_suppress=177
              -Xcudafe=--diag_suppress=550 -I${PLAIT_BACKEND_FOLDER}/.. -I${PLAIT_BACKEND_FOLDER})
  foreach(number IN LISTS architectures)
    set(codes -gencode=arch=compute_${number},code=sm_${number}
              -gencode=arch=compute_${number},code=compute_${number})
    list(APPEND codes_of_KERNEL ${codes})
    if(number GREATER_EQUAL 80)
      list(APPEND codes_of_NATIVE ${codes})
    endif()
  endforeach()
  if(PLAIT_WERROR)
    list(APPEND options -Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error)
  endif()

  foreach(kernel IN LISTS kernels)
    cmake_path(GET kernel STEM name)
    plait_kernel_files(files ${kernel})
    cmake_path(RELATIVE_PATH kernel BASE_DIRECTORY ${PLAIT_BACKEND_FOLDER} OUTPUT_VARIABLE path)
    set(kind KERNEL)
    if(path MATCHES "[.]cu$")
      set(kind NATIVE)
    endif()
    if(NOT codes_of_${kind})
      continue()
    endif()
    file(STRINGS ${kernel} lines REGEX "^// VARIANT\\(")
    if(NOT lines)
      set(lines "// VARIANT(ANY)")
    endif()
    set(functions "")
    set(variants "")
    foreach(line IN LISTS lines)
      string(REGEX REPLACE "^// VARIANT\\(([^)]*)\\).*" "\\1" constants "${line}")
      string(REGEX REPLACE "[, ]+" "_" entry "${name}_${constants}")
      string(REPLACE ANY kAny constants "${constants}")
      string(APPEND functions "${kind}_ENTRY(${entry}, ${constants})\n")
      string(APPEND variants "{\"${entry}\", {${constants}}}, ")
    endforeach()
    file(CONFIGURE OUTPUT ${folder}/${name}.cu CONTENT
      "#include \"backend/cuda/prelude.cuh\"\nnamespace plait::backend::cuda::${name}_kernel {
template <uint... kVariant>\nstruct Kernel : Thread {\nusing Thread::Thread;
#include \"backend/${path}\"\n};\n${functions}}\n")
    set(binary ${folder}/${name}.fatbin)
    add_custom_command(
      OUTPUT ${binary} DEPENDS ${files} ${prelude} ${folder}/${name}.cu
      COMMENT "Compiling ${path} for CUDA"
      COMMAND ${CMAKE_CUDA_COMPILER_LAUNCHER} ${PLAIT_NVCC} ${options} ${codes_of_${kind}}
              -fatbin ${folder}/${name}.cu -o ${binary} VERBATIM)
    list(APPEND binaries ${binary})
    set_property(TARGET ${target} APPEND PROPERTY PLAIT_CUDA_SOURCES ${folder}/${name}.cu)
    plait_embed(embedded fatbin_${name} ${binary})
    string(APPEND entries "    {\"${name}\", fatbin_${name}(), {${variants}}},\n")
  endforeach()
  plait_add_table(${target} ${folder}/table.cpp
    "#include \"backend/cuda/fatbins.h\"\n${embedded}namespace plait::backend::cuda {
std::span<const Fatbin> embedded_fatbins() {\n  static const Fatbin table[] = {\n${entries}  };
  return table;\n}\nstd::span<const int> embedded_architectures() {
  static const int all[] = {${listed}};\n  return all;\n}\n}\n" "${binaries}")
  target_include_directories(${target} SYSTEM PUBLIC ${PLAIT_CUDA_HEADERS})
endfunction()

# Slang translates all the kernels in a few seconds, so one command does it.
function(plait_add_wgsl target kernels)
  set(folder ${PLAIT_BACKEND_FOLDER}/webgpu)
  file(GLOB slang ${PLAIT_BUILD_CACHE}/tools/slang/lib/python*/site-packages/slangpy/libslang-compiler.*)
  if(NOT slang)
    message(FATAL_ERROR "The WebGPU kernels need Slang. Run scripts/dependencies web")
  endif()
  list(GET slang 0 slang)
  file(GLOB shared ${PLAIT_BACKEND_FOLDER}/gpu/kernels/*.glsl ${folder}/*.slang ${folder}/*.wgsl)
  cmake_path(SET script NORMALIZE ${PLAIT_BACKEND_FOLDER}/../../scripts/wgsl.py)
  set(table ${CMAKE_CURRENT_BINARY_DIR}/wgsl_table.cpp)
  add_custom_command(
    OUTPUT ${table} DEPENDS ${kernels} ${shared} ${script} COMMENT "Translating the kernels to WGSL"
    COMMAND ${PLAIT_BUILD_CACHE}/tools/slang/bin/python ${script} ${slang} ${table} ${kernels} VERBATIM)
  target_sources(${target} PRIVATE ${table})
  set_source_files_properties(${table} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_link_options(${target} INTERFACE --js-library=${folder}/api.js
                      --pre-js=${folder}/device.js --pre-js=${folder}/recording.js)
  file(GLOB scripts ${folder}/*.js)
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_DEPENDS ${scripts})
endfunction()

# The target must have all the sources of src/backend. This sets its properties PLAIT_HAS_VULKAN and
# PLAIT_HAS_CUDA.
function(plait_add_gpu_drivers target)
  file(GLOB kernels CONFIGURE_DEPENDS ${PLAIT_BACKEND_FOLDER}/gpu/kernels/*.comp)
  file(GLOB natives CONFIGURE_DEPENDS ${PLAIT_BACKEND_FOLDER}/cuda/kernels/*.cu)
  file(GLOB shared ${PLAIT_BACKEND_FOLDER}/gpu/kernels/*.glsl ${PLAIT_BACKEND_FOLDER}/cuda/kernels/*.cuh)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernels} ${natives} ${shared})

  plait_find_vulkan(why_no_vulkan)
  plait_find_cuda(why_no_cuda)
  foreach(api vulkan cuda)
    string(TOUPPER ${api} upper)
    set(reason "${why_no_${api}}")
    if(reason STREQUAL "")
      set_target_properties(${target} PROPERTIES PLAIT_HAS_${upper} ON)
    elseif(PLAIT_${upper} AND NOT PLAIT_${upper} STREQUAL AUTO)
      message(FATAL_ERROR "PLAIT_${upper} is on, but this build cannot have it: ${reason}")
    else()
      message(STATUS "This build has no ${api}: ${reason}")
      file(GLOB sources ${PLAIT_BACKEND_FOLDER}/${api}/*.cpp)
      set_source_files_properties(${sources} PROPERTIES HEADER_FILE_ONLY ON)
      set_property(SOURCE ${PLAIT_BACKEND_FOLDER}/gpu/absent_drivers.cpp APPEND PROPERTY
                   COMPILE_DEFINITIONS "PLAIT_WHY_NO_${upper}=\"${reason}\"")
    endif()
  endforeach()
  if(EMSCRIPTEN)
    plait_add_wgsl(${target} "${kernels}")
  else()
    file(GLOB sources ${PLAIT_BACKEND_FOLDER}/webgpu/*.cpp)
    set_source_files_properties(${sources} PROPERTIES HEADER_FILE_ONLY ON)
  endif()
  if(why_no_vulkan STREQUAL "")
    plait_add_spirv(${target} "${kernels}")
  endif()
  if(why_no_cuda STREQUAL "")
    list(APPEND kernels ${natives})
    plait_add_fatbins(${target} "${kernels}")
  endif()
endfunction()
