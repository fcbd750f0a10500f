"""Files to a `Table`, and frames to files.

read        one file, by its format: text goes to `delimited` and xlsx to `workbook`
grid        where the table is in the cells of either
stacking    several tables as one
formulas    text that a spreadsheet would run
write       any output, whole or not at all
folders     both directions, for a folder of files
"""
