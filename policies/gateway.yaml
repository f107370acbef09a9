# yaml-language-server: $schema=schema/gateway.json
# `make demo` serves this folder, with the backends in examples/ on port 8081.
listen: 127.0.0.1:8080
admin: 127.0.0.1:9090
# The built-in issuer. The demo adds an account to a copy of this folder, and prints its password.
accounts: { file: accounts/users.yaml, access_ttl: 24h }
