"""Columns of values, whatever their role.

numerals    how numbers are spelled
dates       how dates are spelled
time_parts  a time that is spread over several columns
clock       arithmetic on times and spans
codes       labels as numbers, for grouping and joining
"""
