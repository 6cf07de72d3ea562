collect_ignore = ["record.py", "record_written.py"]  # scripts for a release, not for this code
