"""The four pipelines again, one record at a time, as the Java tutorials write them."""
