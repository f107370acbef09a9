"""Tools that we did not write decide whether a WSDL is served exactly."""
