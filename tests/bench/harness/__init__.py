"""What the benchmarks share: processes, servers, projects, peers and the report."""
