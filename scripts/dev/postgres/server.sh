# shellcheck shell=bash disable=SC2154 # scripts/dev/servers sets the variables, and sources this file.
# Installs and starts PostgreSQL.

logical_log=(-c wal_level=logical -c max_replication_slots=40 -c max_wal_senders=40)
[[ ${XDB_SERVERS_LOGS:-1} != 0 ]] || logical_log=()

install_postgres() { apt_install postgresql; }

# Debian's package makes the account that runs it.
install_postgres18() { install_postgres && conda_install postgres18 postgres postgresql=18; }

# This build has no time zone data of its own.
install_postgres11() {
    install_postgres && conda_install postgres11 postgres postgresql=11
    [[ -e $cache/postgres11/share/zoneinfo ]] || ln -s /usr/share/zoneinfo "$cache/postgres11/share/zoneinfo"
}

start_postgres() { launch_postgres postgres "$1" "$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)"; }
start_postgres11() { launch_postgres postgres11 "$1" "$cache/postgres11/bin"; }
start_postgres18() { launch_postgres postgres18 "$1" "$cache/postgres18/bin"; }

# launch_postgres NAME PORT BIN
launch_postgres() {
    local name=$1 port=$2 bin=$3 owner=$EUID as_owner=() home=$data/$1
    if ((EUID == 0)); then # PostgreSQL refuses to run as root.
        owner=postgres as_owner=(setpriv --reuid=postgres --regid=postgres --init-groups)
        chmod a+x "$data"
    fi
    if [[ ! -f $home/PG_VERSION ]]; then
        install -d -m 700 -o "$owner" "$home"
        if [[ $primary ]]; then
            "${as_owner[@]}" "$bin/pg_basebackup" -D "$home" --write-recovery-conf --checkpoint=fast --no-sync \
                -d "postgres://xdb:xdb@127.0.0.1:$(<"$primary/$name.port")"
        else
            install -o "$owner" <(echo xdb) "$data/$name.password"
            "${as_owner[@]}" "$bin/initdb" -D "$home" -U xdb --pwfile="$data/$name.password" -A scram-sha-256 \
                -E UTF8 --locale=C.UTF-8 --no-sync >"$data/$name.log"
        fi
    fi
    install -m 600 -o "$owner" "$tls/server.key" "$tls/server.pem" "$home"
    launch "$name" "${as_owner[@]}" "$bin/postgres" -D "$home" -h 127.0.0.1 -p "$port" -k '' -c max_connections=500 \
        -c shared_buffers="$(sized 1GB 32MB)" -c max_wal_size=8GB -c ssl=on -c ssl_cert_file=server.pem \
        "${logical_log[@]}" "${options[@]}"
    await "$name" "$bin/pg_isready" -h 127.0.0.1 -p "$port" -U xdb -d postgres
}

install_pgbouncer() { apt_install pgbouncer; }

# XDB_SERVERS_OPTIONS gives the port of the PostgreSQL behind it, and then settings such as pool_mode=transaction.
start_pgbouncer() {
    local as_owner=()
    if ((EUID == 0)); then # PgBouncer refuses to run as root.
        as_owner=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
        chmod a+x "$data"
    fi
    install -m 644 <(echo '"xdb" "xdb"') "$data/pgbouncer.users"
    install -m 644 <(printf '%s\n' '[databases]' "* = host=127.0.0.1 port=${options[0]:-${default_port[postgres]}}" \
        '[pgbouncer]' listen_addr=127.0.0.1 "listen_port=$1" unix_socket_dir= auth_type=scram-sha-256 \
        "auth_file=$data/pgbouncer.users" "${options[@]:1}") "$data/pgbouncer.ini"
    launch pgbouncer "${as_owner[@]}" /usr/sbin/pgbouncer "$data/pgbouncer.ini"
    await pgbouncer grep -q 'process up' "$data/pgbouncer.log"
}
