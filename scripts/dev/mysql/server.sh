# shellcheck shell=bash disable=SC2154 # scripts/dev/servers sets the variables, and sources this file.
# Installs and starts MariaDB and MySQL.

install_mariadb() { apt_install mariadb-server mariadb-plugin-rocksdb tzdata; }

# Debian has no MySQL. MariaDB's tools set it up.
install_mysql() { install_mariadb && conda_install mysql mysqld mysql-server; }
install_mysql57() { install_mariadb && conda_install mysql57 mysqld mysql=5.7; }
install_mysql80() { install_mariadb && conda_install mysql80 mysqld mysql-server=8.0; }
install_mysql84() { install_mariadb && conda_install mysql84 mysqld mysql-server=8.4; }

# MariaDB and MySQL 5.7 have no binary log unless they are told to.
binary_log=(--log-bin=binlog --binlog-format=ROW --log-slave-updates --log-bin-trust-function-creators)
[[ ${XDB_SERVERS_LOGS:-1} != 0 ]] || binary_log=()

root_sql() { mariadb --no-defaults --skip-ssl --user=root --socket="$data/$1.sock" "${@:2}"; }

# A server that starts deletes the temporary tables that it finds, those of other servers too. So each has its own folder.
tmpdir_option() {
    mkdir -p "$data/$1.tmp"
    echo "--tmpdir=$data/$1.tmp"
}

# launch_mysqld NAME PORT PROGRAM ARGUMENTS...: what MariaDB and MySQL have in common.
launch_mysqld() {
    local name=$1 port=$2
    launch "$name" "$3" --no-defaults --user="$(id -un)" --datadir="$data/$name" --socket="$data/$name.sock" \
        "$(tmpdir_option "$name")" --bind-address=127.0.0.1 --port="$port" --server-id="$port" \
        --skip-name-resolve --max-connections=500 \
        --character-set-server=utf8mb4 --max-allowed-packet=64M --innodb-buffer-pool-size="$(sized 2G 64M)" \
        --ssl-ca="$tls/ca.pem" --ssl-cert="$tls/server.pem" --ssl-key="$tls/server.key" "${@:4}" "${options[@]}"
    await "$name" root_sql "$name" -e 'SELECT 1'
    [[ -f $data/$name.ready ]] && return
    root_sql "$name" -e "SET sql_log_bin = 0;
        CREATE USER IF NOT EXISTS xdb@'127.0.0.1' IDENTIFIED BY 'xdb';
        GRANT ALL ON *.* TO xdb@'127.0.0.1' WITH GRANT OPTION"
    [[ $private ]] || time_zone_rows | root_sql "$name" mysql
    [[ -z $primary ]] || "follow_$name" "$(<"$primary/$name.port")"
    touch "$data/$name.ready"
}

# Only the inserts: the statements around them are MariaDB's own.
time_zone_rows() {
    echo 'SET sql_log_bin = 0; BEGIN;'
    mariadb-tzinfo-to-sql /usr/share/zoneinfo 2>/dev/null | grep -E '^(INSERT |SET @time_zone_id|[ ,]\(|;$)'
    echo 'COMMIT;'
}

# follow_master NAME PORT: MariaDB and MySQL 5.7 have only the older words.
follow_master() {
    root_sql "$1" -e "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = $2, MASTER_USER = 'xdb',
        MASTER_PASSWORD = 'xdb', MASTER_CONNECT_RETRY = 1; START SLAVE"
}

# follow_source NAME PORT
follow_source() {
    root_sql "$1" -e "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = $2, SOURCE_USER = 'xdb',
        SOURCE_PASSWORD = 'xdb', SOURCE_SSL = 1, SOURCE_CONNECT_RETRY = 1; START REPLICA"
}

follow_mariadb() { follow_master mariadb "$1"; }
follow_mysql57() { follow_master mysql57 "$1"; }
follow_mysql80() { follow_source mysql80 "$1"; }
follow_mysql84() { follow_source mysql84 "$1"; }
follow_mysql() { follow_source mysql "$1"; }

start_mariadb() {
    local log_size
    log_size=--innodb-log-file-size=$(sized 1G 16M)
    [[ -d $data/mariadb/mysql ]] || mariadb-install-db --no-defaults --user="$(id -un)" --datadir="$data/mariadb" \
        "$(tmpdir_option mariadb)" --skip-test-db --auth-root-authentication-method=normal "$log_size" >"$data/mariadb.log"
    launch_mysqld mariadb "$1" /usr/sbin/mariadbd "$log_size" --plugin-load-add=ha_rocksdb "${binary_log[@]}"
}

# start_conda_mysql NAME PORT ARGUMENTS...
start_conda_mysql() {
    local name=$1 mysqld=$cache/$1/bin/mysqld
    [[ -d $data/$name ]] || "$mysqld" --no-defaults --initialize-insecure --user="$(id -un)" --server-id="$2" \
        --datadir="$data/$name" "$(tmpdir_option "$name")" "${@:3}" 2>"$data/$name.log" ||
        die "cannot set up $name: $(<"$data/$name.log")"
    launch_mysqld "$name" "$2" "$mysqld" "${@:3}"
}

# This server and 5.7 allow LOAD DATA LOCAL. 8.0 and 8.4 keep the default, so the tests write in both ways.
start_mysql() { start_conda_mysql mysql "$1" --local-infile --loose-mysqlx=OFF --innodb-redo-log-capacity="$(sized 1G 16M)"; }
start_mysql80() { start_conda_mysql mysql80 "$1" --loose-mysqlx=OFF --innodb-redo-log-capacity=16M; }
start_mysql84() { start_conda_mysql mysql84 "$1" --loose-mysqlx=OFF --innodb-redo-log-capacity=16M; }

# This build's TLS library is too old for current clients, the tests' own included. A test that wants it passes --ssl.
# It reads a key only in the older format.
start_mysql57() {
    local key=$tls/mysql57.key
    openssl rsa -traditional -in "$tls/server.key" -out "$key" 2>/dev/null
    start_conda_mysql mysql57 "$1" --lc-messages-dir="$cache/mysql57/share/mysql" --ssl-key="$key" --skip-ssl \
        --innodb-log-file-size="$(sized 48M 8M)" "${binary_log[@]}"
}
