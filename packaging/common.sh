# shellcheck shell=bash
# What build-deb, build-rpm and build-catalog share. Each builds in a folder of its own, which is then removed.
set -euo pipefail
umask 022

top=$(cd "$(dirname "$0")/.." && pwd)
maintainer=${MAINTAINER:-The perfstatd authors <maintainers@users.noreply.perfstatd.example>}
jobs=${JOBS:-$(nproc)}
output=$top/build-packages
version=
arguments=()

# The packages are dated by the last commit, not by the build.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git -C "$top" log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

die() { echo "${0##*/}: $*" >&2; exit 1; }
usage() { sed -n '2,/^[^#]/{/shellcheck/d;s/^# \?//p}' "$0" >&2; exit "${1-2}"; }

# Sets output, version and arguments.
parse_options() {
    while (($#)); do
        case $1 in
        --output) output=$(realpath -m "${2:?--output needs a directory}") && shift ;;
        --version) version=${2:?--version needs a value} && shift ;;
        -h | --help) usage 0 ;;
        -*) usage ;;
        *) arguments+=("$1") ;;
        esac
        shift
    done
    [[ $version =~ ^([0-9][0-9A-Za-z.+~]*)?$ ]] || die "a version starts with a digit and has no '-': $version"
}

project_version() { sed -n 's/^project(perfstatd VERSION \([0-9.]*\).*/\1/p' "$top/CMakeLists.txt"; }

# quickstart's `install` or `tools`. Without apt, rpmbuild and CMake name whatever is missing.
provide() { ! command -v apt-get >/dev/null || "$top/packaging/quickstart" "$@"; }

# Copies the files that a build reads into $1.
copy_source() {
    mkdir "$1"
    cp -R "$top"/{CMakeLists.txt,LICENSE,README.md,config,core,daemon,docs,exporter,packaging,units} "$1"
}

deliver() {
    mkdir -p "$output"
    mv -t "$output" "$@"
    printf '%s\n' "${@/#*\//$output/}"
}

# Builds the tree $1 with the debian/ folder $2.
make_deb() {
    local name
    name=$(sed -n 's/^Source: //p' "$2/control")
    cp -R "$2" "$1/debian"
    sed -i "/^Source: /a Maintainer: $maintainer" "$1/debian/control"
    printf '%s (%s) unstable; urgency=medium\n\n  * Version %s.\n\n -- %s  %s\n' \
        "$name" "$version" "$version" "$maintainer" "$(date -uRd "@$SOURCE_DATE_EPOCH")" >"$1/debian/changelog"
    (cd "$1" && dpkg-buildpackage --build=binary --no-sign --jobs="$jobs" >&2)
    deliver "$work"/*.deb
}

# Builds the tree $1 with the spec file $2.
make_rpm() {
    local options=()
    # Where dpkg keeps the books, rpm takes every build dependency for missing.
    ! command -v apt-get >/dev/null || options+=(--nodeps --dbpath "$work/rpm/database")
    (cd "$1" && rpmbuild -bb --build-in-place "${options[@]}" --define "_topdir $work/rpm" \
        --define "package_version $version" --define "packager $maintainer" --define "_smp_build_ncpus $jobs" \
        --define "clamp_mtime_to_source_date_epoch 1" --define "use_source_date_epoch_as_buildtime 1" "$2" >&2)
    deliver "$work"/rpm/RPMS/*/*.rpm
}
