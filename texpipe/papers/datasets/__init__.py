"""The benchmarks' registry, retrieval, layouts and cropping."""
