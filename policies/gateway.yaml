# yaml-language-server: $schema=schema/gateway.json
# `make demo` serves this folder, with the backends in examples/ on port 8081.
listen: 127.0.0.1:8080
admin: 127.0.0.1:9090
issuers:
  demo:
    issuer: foregate-demo
    # The demo makes a new signing key each time that it starts.
    jwks: http://127.0.0.1:8081/keys
