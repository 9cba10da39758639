# shellcheck shell=bash
# Sourced by the development scripts.

# shellcheck disable=SC2034 # The scripts that source this file use it.
all_servers=(mariadb mysql postgres cassandra minio mysql57 mysql80 postgres11 postgres18)

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Installs those of the Debian packages that are missing.
apt_install() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "installing ${missing[*]}" >&2
    as_root apt-get update -qq >&2
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" >/dev/null
}

# Exports XDB_TEST_* for the named servers. Those that are neither given nor running start now, on free ports and
# with new data, and are removed when the calling script exits.
provide_servers() {
    local name variable ca any_ports=()
    servers=$(dirname "${BASH_SOURCE[0]}")/servers
    started=()
    for name; do
        variable=XDB_TEST_${name^^}
        [[ ${!variable:-} ]] && continue
        if "$servers" running "$name"; then eval "$("$servers" env "$name")"; else started+=("$name"); fi
    done
    ((${#started[@]})) || return 0

    scratch=$(mktemp -d -t xdb-servers.XXXXXX)
    trap remove_servers EXIT
    trap 'exit 130' INT
    trap 'exit 143' TERM HUP
    # The tests know one certificate authority, so new servers share that of the running ones.
    ca=${XDB_TEST_CA:-}
    [[ $ca && -f ${ca%/*}/server.p12 ]] && cp -r "${ca%/*}" "$scratch/tls"
    echo "starting ${started[*]}" >&2
    for name in "${started[@]}"; do any_ports+=("XDB_${name^^}_PORT=0"); done
    env XDB_SERVERS_DIR="$scratch" "${any_ports[@]}" "$servers" up "${started[@]}"
    eval "$(XDB_SERVERS_DIR=$scratch "$servers" env "${started[@]}")"
}

# Their data goes too, so there is nothing for a clean shutdown to save.
remove_servers() {
    XDB_SERVERS_DIR=$scratch "$servers" crash "${started[@]}" && rm -rf "$scratch"
}

# python_with NAME REQUIREMENT...: prints the path of a Python that has them, in a cached virtual environment.
python_with() {
    local folder=${XDG_CACHE_HOME:-$HOME/.cache}/xdb-python/$1
    shift
    if [[ $(cat "$folder/installed" 2>/dev/null) != "$*" || ! -x $folder/bin/python ]]; then
        python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
        echo "installing $*" >&2
        python3 -m venv --clear "$folder" >&2 && "$folder/bin/pip" install -q --disable-pip-version-check "$@" >&2 ||
            return
        echo "$*" >"$folder/installed"
    fi
    echo "$folder/bin/python"
}
