"""Times einjit beside other libraries, for `einjit bench` and the benchmark suite."""
