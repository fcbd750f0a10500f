"""A result as words, as figures, and as one HTML page. Import the module you need: Plotly is slow to load."""
