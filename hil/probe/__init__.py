"""Finding probes, connecting to chips, loading images and reading faults."""
