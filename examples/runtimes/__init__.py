"""Stand-ins for batch runtimes, written from their vendors' documents, quirks included."""
