# What the scripts in this folder share. Sourced, not run.
# shellcheck shell=bash

root=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." >/dev/null && pwd -P)

say() { printf 'plait: %s\n' "$*" >&2; }

die() {
  say "$@"
  exit 1
}

has() { command -v "$1" >/dev/null; }

# lock PATH: waits for other holders, then holds the lock until this shell or subshell exits.
lock() {
  has flock || return 0
  exec 9<"$1"
  flock -n 9 || { say "waiting for another run to finish with $1" && flock 9; }
}

# How many compilers fit in the cores and the free memory, a container's limits included.
job_count() {
  if [[ -n ${CMAKE_BUILD_PARALLEL_LEVEL:-} ]]; then
    echo "$CMAKE_BUILD_PARALLEL_LEVEL"
    return
  fi
  local job_bytes=$((1200 << 20)) cgroup=/sys/fs/cgroup jobs quota period bytes
  jobs=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
  read -r quota period < <(
    cat $cgroup/cpu.max $cgroup/cpu/cpu.cfs_{quota,period}_us 2>/dev/null | xargs
  ) || true
  if [[ $quota =~ ^[0-9]+$ ]] && ((quota < jobs * period)); then
    jobs=$(((quota + period - 1) / period))
  fi
  for bytes in $(awk '/^MemAvailable/ { printf "%.0f\n", $2 * 1024 }' /proc/meminfo 2>/dev/null) \
    $(cat $cgroup/memory.max $cgroup/memory/memory.limit_in_bytes 2>/dev/null); do
    if [[ $bytes =~ ^[0-9]+$ ]] && ((bytes / job_bytes < jobs)); then jobs=$((bytes / job_bytes)); fi
  done
  echo $((jobs > 1 ? jobs : 1))
}

# configure FOLDER [NAME=VALUE...]: runs CMake unless the folder already has those settings.
configure() (
  local folder=$root/$1 options=() setting log
  local cache=$folder/CMakeCache.txt
  shift
  mkdir -p "$folder"
  lock "$folder"
  # A cache is of no use if it was left by a failed run, or made before the checkout was moved.
  if [[ ! -f $folder/build.ninja && ! -f $folder/Makefile ]] ||
    [[ ! $(sed -n 's/^CMAKE_HOME_DIRECTORY:INTERNAL=//p' "$cache" 2>/dev/null) -ef $root ]]; then
    rm -f "$cache"
    options=(-G Ninja)
    if has ccache; then options+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache); fi
  fi
  for setting in "$@"; do
    grep -qsx "${setting%%=*}:[A-Z]*=${setting#*=}" "$cache" || options+=("-D$setting")
  done
  ((${#options[@]} > 0)) || return 0
  log=$(cmake -S "$root" -B "$folder" "${options[@]}" 2>&1 </dev/null) ||
    die "CMake could not configure $folder:"$'\n'"$log"
)

# build FOLDER [TARGET...]: prints nothing if there is nothing to do.
build() (
  local folder=$root/$1
  shift
  lock "$folder"
  # Without 9>&-, a compiler cache's server could keep the lock for good.
  cmake --build "$folder" --parallel "$(job_count)" --target "${@:-all}" </dev/null 2>&1 9>&- |
    sed -uE '/Re-checking globbed|no work to do|Built target/d' >&2 || die "the build failed"
)

# Where the public test files are, or would be.
data_folder() {
  PYTHONPATH=$root/scripts "$root/.venv/bin/python" -c \
    'import fetch_test_data; print(fetch_test_data.data_folder())'
}

# sanitized COMMAND...: runs a command that starts programs which were built with sanitizers.
sanitized() {
  local launcher=(env)
  # Before GCC 14, sanitizers crash at start-up under the wide address randomization of new kernels.
  if setarch -R true 2>/dev/null; then launcher=(setarch -R); fi
  # Vulkan's drivers are hidden, since they leak as they unload and are not built with sanitizers.
  VK_ICD_FILENAMES=/dev/null "${launcher[@]}" "$@"
}

# test_with_sanitizers FOLDER SANITIZERS LAYER...
test_with_sanitizers() {
  local folder=$1 sanitizers=$2
  shift 2
  # -Og compiles much faster than -O2 under sanitizers, and runs much faster than -O0.
  configure "$folder" PLAIT_BUILD_TESTS=ON "PLAIT_SANITIZE=$sanitizers" CMAKE_BUILD_TYPE=Sanitize \
    CMAKE_CXX_FLAGS_SANITIZE=-Og
  build "$folder" "${@/%/_test}"
  rm -rf "$root/$folder/test-reports"
  sanitized ctest --test-dir "$root/$folder" --output-on-failure --no-tests=error \
    --parallel "$(job_count)" --tests-regex "^($(IFS='|' && echo "$*"))\."
  "$root/.venv/bin/python" "$root/scripts/report_tests.py" "$root/$folder/test-reports"
}

# run_packages COMMAND TARGET: becomes the program in scripts/packages.
run_packages() {
  case $2 in
  native) ;;
  windows-x86_64 | wheels) "$root/scripts/setup" package mingw ;;
  *) "$root/scripts/setup" package ;;
  esac
  CMAKE_BUILD_PARALLEL_LEVEL=$(job_count) PYTHONPATH=$root/scripts exec python3 -m packages "$@"
}
