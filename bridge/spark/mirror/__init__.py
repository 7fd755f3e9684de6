"""The Iceberg mirror. `job` follows the manifests; `cuts` is what readers use."""
