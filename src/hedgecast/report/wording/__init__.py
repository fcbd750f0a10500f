"""A summary in words, for the terminal and the page alike. Everything here is read from the summary's plain data.

assumptions  what was combined, and how the input was read
findings     the verdict
guarantees   the promise and the certificate
rankings     the rows of the tables of losses
losses       how one loss is spelled, alone or beside another
terminal     all of those as one text; `comparison` is the text of `compare`
"""
