"""Benchmark data sets, users' folders and generated mosaics."""
