"""Analysis of many files: the job for one, the workers that share them, and the results."""
