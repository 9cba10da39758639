# shellcheck shell=bash disable=SC2154 # scripts/dev/servers sets the variables, and sources this file.
# Installs and starts Cassandra.

install_cassandra() {
    apt_install openjdk-17-jre-headless
    [[ -d $cache/cassandra ]] && return
    command -v mvn >/dev/null || apt_install maven
    echo "installing Cassandra" >&2
    mvn -q -B -f "$here/cassandra/pom.xml" dependency:copy-dependencies -DincludeScope=runtime \
        -DoutputDirectory="$cache/cassandra.partial" >&2
    mv "$cache/cassandra.partial" "$cache/cassandra"
}

start_cassandra() {
    local home=$data/cassandra package opens=() java=(/usr/lib/jvm/java-17-openjdk-*/bin/java)
    mkdir -p "$home/triggers"
    [[ -f $home/storage.port ]] || free_port >"$home/storage.port"
    sed -e "s|@PORT@|$1|; s|@STORAGE_PORT@|$(<"$home/storage.port")|; s|@KEYSTORE@|$tls/server.p12|" \
        -e "s|@MEMTABLE_HEAP@|$(sized 1GiB 128MiB)|; s|@MEMTABLE_OFFHEAP@|$(sized 3GiB 256MiB)|" \
        "$here/cassandra/cassandra.yaml" >"$home/cassandra.yaml"
    cp "$here/cassandra/logback.xml" "$home"
    for package in java.base/java.{io,lang,lang.module,lang.reflect,math,net,nio,util,util.concurrent{,.atomic}} \
        java.base/{sun.nio.ch,jdk.internal.{loader,math,misc,module,ref,reflect,util.jar}} \
        java.management{/com.sun.jmx.remote.security,.rmi/com.sun.jmx.remote.internal.rmi} \
        java.rmi/sun.rmi.{registry,server} java.sql/java.sql jdk.management/com.sun.management.internal \
        jdk.unsupported/sun.misc; do
        opens+=(--add-opens "$package=ALL-UNNAMED")
    done
    # Unflushed schema changes and cheap password hashes take most of the waiting out of a test.
    local quick=(-Dcassandra.{test.flush_local_schema_changes=false,unsafesystem=true,auth_bcrypt_gensalt_log2_rounds=4}
        -Dcassandra.{skip_wait_for_gossip_to_settle,superuser_setup_delay_ms}"=0")
    launch cassandra "${java[0]}" -Xm{s,x}"$(sized 3G 768M)" "${opens[@]}" "${quick[@]}" "${options[@]}" \
        -javaagent:"$(echo "$cache"/cassandra/jamm-*.jar)" -Djdk.attach.allowAttachSelf=true \
        -Djava.net.preferIPv4Stack=true -Dlogback.configurationFile="$home/logback.xml" -Dcassandra-foreground=yes \
        -Dcassandra.config="file://$home/cassandra.yaml" -Dcassandra.storagedir="$home" \
        -Dcassandra.triggers_dir="$home/triggers" -cp "$cache/cassandra/*" org.apache.cassandra.service.CassandraDaemon
    await cassandra grep -q 'Startup complete' "$data/cassandra.log"
    # A new node listens before it has a login.
    [[ -f $data/cassandra.ready ]] || await cassandra grep -q 'Created default superuser' "$data/cassandra.log"
    touch "$data/cassandra.ready"
}
