"""Faults in a table's rows that would give a wrong result in silence.

repeats        rows that have the same keys
placeholders   numbers that stand for no value
period_labels  experts that label one period in two ways
"""
