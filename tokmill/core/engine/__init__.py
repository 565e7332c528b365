"""Running a job's work over its input, on threads or on Ray, with every record accounted for."""
