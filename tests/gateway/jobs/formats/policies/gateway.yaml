issuers:
  corp: { issuer: "https://login.test/", secret: "${SECRET}" }
