"""The same jobs on other engines. Each takes JOB IN OUT REDUCERS and writes OUT/part-*."""
