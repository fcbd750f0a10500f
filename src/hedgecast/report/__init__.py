"""A result as words, as figures, and as one HTML page. Import the module you need: Plotly is slow to load.

wording/        the summary in words, for the terminal and the page alike
view            the rounds that a figure is drawn from; `overview` has what they share, and `trust` their weights
charts/         the figures, which `figures` lists by name; `style` and `timeline` are their common parts
page            the page, from `templates/`; `destination` says where it may be written
theory_figures  the figures of `hedgecast theory`
plotly_html     Plotly's settings, and bare figures as a page
"""
