"""The Mixer paper's sweeps, tables and figures."""
