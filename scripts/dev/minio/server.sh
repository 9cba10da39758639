# shellcheck shell=bash disable=SC2154 # `servers` sources this file, and sets the variables.

install_minio() { conda_install minio minio minio-server; }

# It makes no request of its own, and each folder in its data is a bucket.
start_minio() {
    mkdir -p "$data/minio/xdb"
    MINIO_ROOT_USER=xdb-tests MINIO_ROOT_PASSWORD=xdb-secret-key \
        MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CALLHOME_ENABLE=off MINIO_CI_CD=1 \
        launch minio "$cache/minio/bin/minio" server "$data/minio" --address "127.0.0.1:$1" --certs-dir "$data/minio-certs"
    await minio python3 -c "import http.client, sys
server = http.client.HTTPConnection('127.0.0.1', $1, timeout=5)
server.request('GET', '/minio/health/cluster')
sys.exit(server.getresponse().status != 200)"
}
