# A template: scripts/dev/servers fills in the names between at signs, and adds the tokens and commitlog_sync.
# Timeouts and batch limits are left alone, so that tests meet the limits that users do.
cluster_name: xdb-dev
partitioner: org.apache.cassandra.dht.Murmur3Partitioner
endpoint_snitch: SimpleSnitch
seed_provider:
  - class_name: org.apache.cassandra.locator.SimpleSeedProvider
    parameters:
      - seeds: "@SEEDS@"

listen_address: @ADDRESS@
storage_port: @STORAGE_PORT@
rpc_address: @ADDRESS@
native_transport_port: @PORT@

authenticator: PasswordAuthenticator
client_encryption_options:
  enabled: true
  optional: true
  keystore: "@KEYSTORE@"
  keystore_password: throwaway
  store_type: PKCS12

auto_snapshot: false
materialized_views_enabled: true

# Few threads and large memtables suit a small machine that also runs the client.
native_transport_max_threads: 8
concurrent_reads: 4
concurrent_writes: 4
memtable_allocation_type: offheap_objects
memtable_heap_space: @MEMTABLE_HEAP@
memtable_offheap_space: @MEMTABLE_OFFHEAP@
memtable_cleanup_threshold: 0.6
memtable:
  configurations:
    default:
      class_name: @MEMTABLE@
