# yaml-language-server: $schema=../schema/gateway.json
# Lets `foregate check` load the recipes. Copy a recipe into your own folder, which has your own issuer.
issuers:
  corp:
    issuer: https://login.example.com/
accounts: accounts/users.yaml
