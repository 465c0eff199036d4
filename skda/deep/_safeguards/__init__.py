"""The plan for a target, the way back to the unadapted network, and calibration."""
