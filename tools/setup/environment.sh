# shellcheck shell=bash
# Installs the pinned conda-forge environments listed beside this file. Source it.

STARLING_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
STARLING_CACHE=${STARLING_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/starling}
[[ $STARLING_CACHE == /* ]] || STARLING_CACHE=$PWD/$STARLING_CACHE

MICROMAMBA_RELEASE=2.9.0-0
MICROMAMBA_SHA256=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3
MICROMAMBA_URL=${STARLING_MICROMAMBA_URL:-https://github.com/mamba-org/micromamba-releases/releases/download/$MICROMAMBA_RELEASE/micromamba-linux-64}

say() { echo "starling: $*" >&2; }
die() {
  say "$*"
  exit 1
}

download() {
  if command -v curl >/dev/null; then
    curl --fail --silent --show-error --location --retry 3 --output "$2" "$1"
  elif command -v wget >/dev/null; then
    wget --quiet --output-document "$2" "$1"
  else
    die "neither curl nor wget is installed"
  fi
}

# Sets INSTALLER to micromamba, mamba or conda, fetching the first if there is none.
find_installer() {
  local name
  for name in micromamba mamba conda; do
    INSTALLER=$(type -P "$name") && return
  done
  INSTALLER=$STARLING_CACHE/bin/micromamba-$MICROMAMBA_RELEASE
  [[ -x $INSTALLER ]] && return
  say "fetching micromamba $MICROMAMBA_RELEASE"
  mkdir -p "$STARLING_CACHE/bin"
  local partial=$INSTALLER.$$
  if ! download "$MICROMAMBA_URL" "$partial"; then
    rm -f "$partial"
    die "could not fetch $MICROMAMBA_URL; put micromamba, mamba or conda on PATH and try again"
  fi
  if [[ $(sha256sum <"$partial") != "$MICROMAMBA_SHA256"* ]]; then
    rm -f "$partial"
    die "$MICROMAMBA_URL does not have the expected SHA-256, so it was not run"
  fi
  chmod +x "$partial"
  mv "$partial" "$INSTALLER"
}

packages_of() {
  local folder=$STARLING_ROOT/tools/setup
  if [[ $1 == cuda ]]; then
    awk -F= '!seen[$1]++' "$folder/cuda.txt" "$folder/build.txt"
  else
    cat "$folder/$1.txt"
  fi
}

install_environment() {
  local name=$1 prefix=$2 packages
  find_installer
  mapfile -t packages < <(packages_of "$name" | grep -v '^#')
  say "installing $name tools into $prefix (once; a few minutes)"
  rm -rf "$prefix"
  # A cluster's login node has no driver, and must still be able to install for its GPU nodes.
  if [[ $name == cuda ]]; then local -x CONDA_OVERRIDE_CUDA=13.0; fi
  if ! MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$STARLING_CACHE/mamba} "$INSTALLER" create --yes \
    --prefix "$prefix" --override-channels --channel conda-forge "${packages[@]}" \
    >"$prefix.log" 2>&1 </dev/null; then
    tail -n 20 "$prefix.log" >&2
    die "could not install the packages in tools/setup/$name.txt; the whole log is $prefix.log"
  fi
  touch "$prefix/.complete"
}

# The name holds a hash of the list, so checkouts with different pins do not disturb each other.
environment_folder() {
  local hash
  hash=$(packages_of "$1" | sha256sum)
  echo "$STARLING_CACHE/envs/$1-${hash:0:8}"
}

# Sets ENVIRONMENT to the folder of the named environment, installing it if needed.
use_environment() {
  ENVIRONMENT=$(environment_folder "$1")
  [[ -e $ENVIRONMENT/.complete ]] && return
  [[ $(uname -sm) == "Linux x86_64" ]] ||
    die "the pinned environment is for Linux on x86-64; see docs/building.md for plain CMake"
  mkdir -p "$STARLING_CACHE/envs"
  {
    flock 9
    [[ -e $ENVIRONMENT/.complete ]] || install_environment "$1" "$ENVIRONMENT"
  } 9>"$STARLING_CACHE/envs/.lock"
}

# Sets ORACLES to a folder with the packages of oracles.txt, for the environment python.
use_oracles() {
  local hash list=$STARLING_ROOT/tools/setup/oracles.txt
  hash=$(sha256sum <"$list")
  ORACLES=$STARLING_CACHE/envs/oracles-${hash:0:8}
  [[ -e $ORACLES/.complete ]] && return
  use_environment python
  "$ENVIRONMENT/bin/python" -m pip install --quiet --root-user-action ignore --no-deps --upgrade \
    --target "$ORACLES" --requirement "$list" || die "could not install the packages of $list"
  touch "$ORACLES/.complete"
}

# Sets ENVIRONMENT to a virtual environment that has only this version of PyTorch's wheel.
use_wheel() {
  local folder=$STARLING_CACHE/envs/wheel-$1-oldest-python
  if [[ ! -e $folder/.complete ]]; then
    use_environment oldest-python
    say "installing the PyTorch $1 wheel into $folder (once; 5 GiB)"
    "$ENVIRONMENT/bin/python" -m venv --clear "$folder"
    "$folder/bin/pip" install --quiet --no-cache-dir "torch==$1" || die "could not install the wheel"
    touch "$folder/.complete"
  fi
  ENVIRONMENT=$folder
}
