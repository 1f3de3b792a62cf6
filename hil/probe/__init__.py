"""Board files, finding probes, flashing and reading faults."""
