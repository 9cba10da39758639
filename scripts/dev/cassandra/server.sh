# shellcheck shell=bash disable=SC2154 # scripts/dev/servers sets the variables, and sources this file.
# Installs and starts Cassandra, alone or as a cluster of three nodes on 127.0.0.1 to 127.0.0.3.

cluster_release=${XDB_CASSANDRA_CLUSTER:-cassandra}
periodic_sync=$'commitlog_sync: periodic\ncommitlog_sync_period: 10000ms'

# fetch_cassandra NAME VERSION
fetch_cassandra() {
    [[ -d $cache/$1 ]] && return
    command -v mvn >/dev/null || apt_install maven
    echo "installing Cassandra $2" >&2
    mvn -q -B -f "$here/cassandra/pom.xml" dependency:copy-dependencies -DincludeScope=runtime \
        -Dcassandra.version="$2" -DoutputDirectory="$cache/$1.partial" >&2
    mv "$cache/$1.partial" "$cache/$1"
}

install_cassandra() {
    apt_install openjdk-17-jre-headless
    fetch_cassandra cassandra 5.0.9
}

install_cassandra41() {
    conda_install java11 java openjdk=11
    fetch_cassandra cassandra41 4.1.10
}

install_cassandra_node1() { "install_$cluster_release"; }
install_cassandra_node2() { "install_$cluster_release"; }
install_cassandra_node3() { "install_$cluster_release"; }

start_cassandra() { start_single_node cassandra "$1"; }

start_cassandra41() {
    # No benchmark runs on this version, so it always has a private server's small buffers.
    private=1 start_single_node cassandra41 "$1"
}

start_cassandra_node1() { start_cluster_node 1 "$1"; }
start_cassandra_node2() { start_cluster_node 2 "$1"; }
start_cassandra_node3() { start_cluster_node 3 "$1"; }

# start_single_node NAME PORT
start_single_node() {
    local name=$1
    mkdir -p "$data/$name"
    [[ -f $data/$name/storage.port ]] || free_port >"$data/$name/storage.port"
    write_cassandra_config "$name" "$name" "$2" "$(<"$data/$name/storage.port")" 127.0.0.1 127.0.0.1
    printf '%s\n' 'num_tokens: 16' "$periodic_sync" >>"$data/$name/cassandra.yaml"
    # Unflushed schema changes save much waiting, but after a crash the node loses the rows of its newest tables.
    launch_cassandra "$name" "$name" \
        -Dcassandra.{test.flush_local_schema_changes=false,unsafesystem=true,superuser_setup_delay_ms=0}
    await_login "$name" "$data/$name.log"
}

# start_cluster_node NUMBER PORT: the nodes of a new cluster have to be started together.
start_cluster_node() {
    local name=cassandra_node$1 other
    # Every node is a seed with a fixed third of the ring, so none has to wait for its turn to join.
    local token=$((($1 - 2) * 6148914691236517205))
    mkdir -p "$data/$name"
    # The nodes need the same port for gossip, so it is the one after the port for clients.
    write_cassandra_config "$name" "$cluster_release" "$2" $(($2 + 1)) "127.0.0.$1" 127.0.0.1,127.0.0.2,127.0.0.3
    # The default replication factor is also that of the logins, which have to outlive a node.
    printf '%s\n' "initial_token: $token" 'num_tokens: 1' 'default_keyspace_rf: 3' >>"$data/$name/cassandra.yaml"
    # Tests kill a private node, which then must still have every write that it has acknowledged.
    sized "$periodic_sync" 'commitlog_sync: batch' >>"$data/$name/cassandra.yaml"
    launch_cassandra "$name" "$cluster_release" -Dcassandra.{allow_unsafe_join=true,superuser_setup_delay_ms=500}
    for other in 1 2 3; do
        if ((other != $1)) && running "cassandra_node$other"; then
            await "$name" grep -q "/127.0.0.$other:.* is now UP" "$data/$name.log"
        fi
    done
    await_login "$name" "$data"/cassandra_node?.log
}

# write_cassandra_config NAME RELEASE PORT STORAGE_PORT ADDRESS SEEDS
write_cassandra_config() {
    local home=$data/$1 memtable=TrieMemtable
    [[ $2 != cassandra41 ]] || memtable=SkipListMemtable
    mkdir -p "$home/triggers"
    sed -e "s|@PORT@|$3|; s|@STORAGE_PORT@|$4|; s|@ADDRESS@|$5|; s|@SEEDS@|$6|; s|@KEYSTORE@|$tls/server.p12|" \
        -e "s|@MEMTABLE_HEAP@|$(sized 1GiB 128MiB)|; s|@MEMTABLE_OFFHEAP@|$(sized 3GiB 256MiB)|" \
        -e "s|@MEMTABLE@|$memtable|" "$here/cassandra/cassandra.yaml" >"$home/cassandra.yaml"
    cp "$here/cassandra/logback.xml" "$home"
}

# launch_cassandra NAME RELEASE JAVA_OPTION...
launch_cassandra() {
    local name=$1 home=$data/$1 jars=$cache/$2 package opens=() java=(/usr/lib/jvm/java-17-openjdk-*/bin/java)
    [[ $2 != cassandra41 ]] || java=("$cache/java11/bin/java")
    for package in java.base/java.{io,lang,lang.module,lang.reflect,math,net,nio,util,util.concurrent{,.atomic}} \
        java.base/{sun.nio.ch,jdk.internal.{loader,math,misc,module,ref,reflect,util.jar}} \
        java.management{/com.sun.jmx.remote.security,.rmi/com.sun.jmx.remote.internal.rmi} \
        java.rmi/sun.rmi.{registry,server} java.sql/java.sql jdk.management/com.sun.management.internal \
        jdk.unsupported/sun.misc; do
        opens+=(--add-opens "$package=ALL-UNNAMED")
    done
    local quick=(-Dcassandra.{auth_bcrypt_gensalt_log2_rounds=4,skip_wait_for_gossip_to_settle=0})
    # A private server does not live long enough to repay the optimizing compiler.
    [[ -z $private ]] || quick+=(-XX:TieredStopAtLevel=1 -XX:+UseSerialGC)
    launch "$name" "${java[0]}" -Xm{s,x}"$(sized 3G 768M)" "${opens[@]}" "${quick[@]}" "${@:3}" "${options[@]}" \
        -javaagent:"$(echo "$jars"/jamm-*.jar)" -Djdk.attach.allowAttachSelf=true \
        -Djava.net.preferIPv4Stack=true -Dlogback.configurationFile="$home/logback.xml" -Dcassandra-foreground=yes \
        -Dcassandra.config="file://$home/cassandra.yaml" -Dcassandra.storagedir="$home" \
        -Dcassandra.triggers_dir="$home/triggers" -cp "$jars/*" org.apache.cassandra.service.CassandraDaemon
    await "$name" grep -q 'Startup complete' "$data/$name.log"
}

# await_login NAME LOG...: a new node listens before it has a login.
await_login() {
    [[ -f $data/$1.ready ]] || await "$1" grep -q 'Created default superuser' "${@:2}"
    touch "$data/$1.ready"
}
