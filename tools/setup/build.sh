# shellcheck shell=bash
# Configures and builds with the pinned environment. Source it.

# shellcheck source=tools/setup/environment.sh
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"

# Runs a command without the caller's compiler settings, which belong to another toolchain.
# Installing an environment hard-links the same headers, so ccache must overlook their ctime.
in_toolchain() {
  env -u CFLAGS -u CXXFLAGS -u CPPFLAGS -u LDFLAGS -u CPATH -u CPLUS_INCLUDE_PATH -u LIBRARY_PATH \
    -u LD_LIBRARY_PATH -u CMAKE_PREFIX_PATH -u CONDA_PREFIX PATH="$TOOLCHAIN/bin:$PATH" \
    CCACHE_DIR="$STARLING_CACHE/ccache" CCACHE_BASEDIR="$STARLING_ROOT" \
    CCACHE_IGNOREOPTIONS=-Werror CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_ctime "$@"
}

configure() {
  local flavour=$1 options=() libraries=$TOOLCHAIN/lib
  case $flavour in
    release) options=(-DSTARLING_PYTHON_PACKAGE=ON "-DPython_EXECUTABLE=$TOOLCHAIN/bin/python") ;;
    cuda) ;;
    pytorch)
      options=(-DSTARLING_TESTS=OFF -DSTARLING_MPI=OFF "-DTorch_DIR=$TORCH_CONFIG")
      # The toolchain has a LibTorch of its own, so this one's folder must come first.
      libraries="${TORCH_CONFIG%/share/cmake/Torch}/lib;$libraries"
      ;;
    address) options=("-DSTARLING_SANITIZE=address,undefined") ;;
    address-quick) options=("-DSTARLING_SANITIZE=address,undefined" -DSTARLING_SANITIZE_QUICKLY=ON) ;;
    thread) options=(-DSTARLING_SANITIZE=thread) ;;
    *) die "unknown build flavour $flavour" ;;
  esac
  in_toolchain cmake --fresh --log-level=ERROR -S "$STARLING_ROOT" -B "$BUILD" -G Ninja \
    -DCMAKE_BUILD_TYPE=Release -DSTARLING_WARNINGS_AS_ERRORS=ON -DSTARLING_PARQUET=OFF \
    -DCMAKE_CXX_COMPILER="$TOOLCHAIN/bin/x86_64-conda-linux-gnu-g++" \
    -DCMAKE_CXX_COMPILER_LAUNCHER="$TOOLCHAIN/bin/ccache" \
    -DCMAKE_PREFIX_PATH="$TOOLCHAIN" -DCMAKE_BUILD_RPATH="$libraries" \
    -DCMAKE_EXE_LINKER_FLAGS=-Wl,--disable-new-dtags "${options[@]}" >&2 ||
    die "CMake could not configure $BUILD"
}

# A compiler process takes up to about 1.5 GiB, so many cores with little memory need a limit.
build_jobs() {
  local cores by_memory
  cores=$(env -u OMP_NUM_THREADS nproc)
  by_memory=$(awk '/^MemAvailable/ {print int($2 / 1500000) + 1}' /proc/meminfo)
  echo "${STARLING_JOBS:-$((by_memory < cores ? by_memory : cores))}"
}

# STARLING_CUDA=1 or 0 decides. Otherwise it takes an NVIDIA driver new enough for CUDA 13.
wants_cuda() {
  if [[ -n ${STARLING_CUDA:-} ]]; then
    [[ $STARLING_CUDA == 1 ]]
    return
  fi
  local version report=${STARLING_DRIVER_REPORT:-/proc/driver/nvidia/version}
  [[ -r $report ]] || return 1
  version=$(grep -oE -m1 '[0-9]{3}\.[0-9]+' "$report" | head -n 1)
  ((${version%%.*} + 0 >= 580)) && return
  say "the NVIDIA driver $version is too old for the pinned CUDA 13, so this build is for the CPU;" \
    "see docs/gpu.md, or set STARLING_CUDA=0"
  return 1
}

# Sets TORCH_CONFIG to the folder of the CMake config of $PYTHON's PyTorch.
find_pytorch() {
  command -v "${PYTHON:-python3}" >/dev/null ||
    die "there is no ${PYTHON:-python3}; set PYTHON to a Python that has PyTorch"
  TORCH_CONFIG=$("${PYTHON:-python3}" -B "$STARLING_ROOT/tools/packaging/find_torch.py" cmake) || exit
}

# build FLAVOUR [TARGET...]: brings the targets up to date and sets BUILD and TOOLCHAIN.
# The flavour pytorch uses the LibTorch of $PYTHON in place of the pinned one.
build() {
  local flavour=$1 torch=""
  shift
  if [[ $flavour == pytorch ]]; then
    find_pytorch
    torch=" $TORCH_CONFIG $(sha256sum <"$TORCH_CONFIG/TorchConfigVersion.cmake")"
  fi
  if [[ $flavour == release ]] && wants_cuda; then flavour=cuda; fi
  if [[ $flavour == cuda ]]; then use_environment cuda; else use_environment build; fi
  TOOLCHAIN=$ENVIRONMENT
  BUILD=$STARLING_ROOT/build/$flavour
  mkdir -p "$BUILD"
  {
    flock 8
    local stamp="$TOOLCHAIN $STARLING_ROOT$torch"
    if [[ ! -e $BUILD/.configured || $(<"$BUILD/.configured") != "$stamp" ]]; then
      # Installed headers can be older than what was built from another version's.
      if [[ $flavour == pytorch ]]; then rm -rf "${BUILD:?}"/*; fi
      configure "$flavour"
      echo "$stamp" >"$BUILD/.configured"
    fi
    [[ -e $BUILD/starling-parquet ]] || ln -sf ../../tools/parquet/on-demand "$BUILD/starling-parquet"
    if (($# > 0)) && [[ $(in_toolchain ninja -C "$BUILD" -n "$@") != *"no work to do"* ]]; then
      say "building in $BUILD"
      in_toolchain ninja -C "$BUILD" -j "$(build_jobs)" "$@" >&2 || die "the build failed"
    fi
  } 8>"$BUILD/.lock"
}

# Sets PARQUET_DECODER to starling-parquet. It is kept by the hash of its sources, beside the Arrow
# that it links to, so it is built once for all checkouts and flavours.
build_parquet() {
  local arrow hash sources=$STARLING_ROOT/tools/parquet
  use_environment parquet
  arrow=$ENVIRONMENT
  hash=$(cat "$sources"/{CMakeLists.txt,*.cpp} "$STARLING_ROOT/models/data/formats/parquet_rows.h" | sha256sum)
  PARQUET_DECODER=$arrow/bin/starling-parquet-${hash:0:8}
  [[ -x $PARQUET_DECODER ]] && return
  if wants_cuda; then use_environment cuda; else use_environment build; fi
  TOOLCHAIN=$ENVIRONMENT
  {
    flock 8
    [[ -x $PARQUET_DECODER ]] && return
    say "building the reader of Parquet files (once)"
    in_toolchain cmake --fresh --log-level=ERROR -S "$sources" -B "$arrow/build" -G Ninja \
      -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH="$arrow" \
      -DCMAKE_CXX_COMPILER="$TOOLCHAIN/bin/x86_64-conda-linux-gnu-g++" \
      -DCMAKE_EXE_LINKER_FLAGS="-Wl,--disable-new-dtags,-rpath,$arrow/lib" >/dev/null ||
      die "CMake could not configure $sources"
    in_toolchain ninja -C "$arrow/build" --quiet || die "the build of $sources failed"
    mv "$arrow/build/starling-parquet" "$PARQUET_DECODER"
  } 8>"$arrow/.lock"
}
