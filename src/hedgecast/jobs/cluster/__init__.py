"""The job on Dask.

job         plans the partitions, and adds up their sums
shuffle     cuts Parquet files into partitions of whole pools
survey      what the partitions tell each other about the whole panel
tasks       what a worker does with one partition
client      the only module that imports Dask
"""
