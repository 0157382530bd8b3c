"""One module for each program. `prepare_NAME(config)` returns the trial of the workload NAME."""
