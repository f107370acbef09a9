"""Conformance tests: tools that we did not write, the judges, decide whether a WSDL is served exactly."""
