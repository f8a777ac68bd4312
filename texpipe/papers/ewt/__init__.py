"""The EWT-FCNT paper's problems, networks, tables and figures."""
