"""HTML and SVG for notebooks and reports. Text from an input is always escaped."""
