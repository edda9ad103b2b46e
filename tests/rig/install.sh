# shellcheck shell=bash
# Sourced by the rig's scripts: installs a tool on first use, once, however many callers race.

tools=$(realpath -m "${JOBWICK_TOOLS:-$HOME/.cache/jobwick-tools}")

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# need PROGRAM HINT: stops with HINT unless PROGRAM is on the path.
need() {
  command -v "$1" >/dev/null || die "$1 is not on the path. $2"
}

# conda_env DIR PACKAGE...
conda_env() {
  need micromamba "Install it: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
  micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"
}

# install_once NAME VERSION COMMAND...: runs COMMAND to fill $tools/NAME, unless it holds VERSION.
# The stamp is written last, so an interrupted install starts again from nothing.
install_once() {
  local name=$1 version=$2 stamp=$tools/$1/.installed
  shift 2
  [[ -f $stamp && $(<"$stamp") == "$version" ]] && return
  [[ -z ${JOBWICK_RIG_OFFLINE:-} ]] ||
    die "$name is not installed, and with-localstack has no network. Use it once outside first."
  mkdir -p "$tools"
  (
    flock 9
    [[ -f $stamp && $(<"$stamp") == "$version" ]] && exit
    echo "Installing $name in $tools/$name"
    rm -rf "${tools:?}/$name"
    "$@"
    echo "$version" >"$stamp"
  ) 9>"$tools/$name.lock" >&2 </dev/null
}
