"""Columns of values, whatever their role.

numerals    how numbers are spelled
dates       how dates are spelled
clock       arithmetic on times and spans
codes       labels as numbers, for grouping and joining
"""
