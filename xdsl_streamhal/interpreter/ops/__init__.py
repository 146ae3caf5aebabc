"""The meaning of ops, a file per dialect or op family. `Machine` imports each when it first meets the dialect."""
