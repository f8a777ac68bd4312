"""The functions that the EWT-FCNT rules call."""
