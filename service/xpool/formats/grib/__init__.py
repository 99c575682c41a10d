"""GRIB 1 and 2. The messages are found here, and ecCodes says what they mean."""
