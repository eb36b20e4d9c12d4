"""A data set from GOES ABI band 7 and NOAA's fire mask for it."""
