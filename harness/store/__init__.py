"""Reading and writing runs, their sources, and the results of tuning and calibration."""
