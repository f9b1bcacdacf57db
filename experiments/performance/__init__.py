"""Times the service over HTTP, beside the floors of the same run. See __main__."""
