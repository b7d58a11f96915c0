"""`trace`: five of the Hadoop classes as mappers and reducers, run one record at a time.

This is the only second implementation of any report. It is written to be read, and is not fast.
"""
